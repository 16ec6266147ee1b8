claim: true
password: default
port: 80
