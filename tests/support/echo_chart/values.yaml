text: default
number: 0
