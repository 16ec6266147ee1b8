# Needs the secret KUBECONFIG. The state is in the cluster, as a runner keeps no file.
name: Deploy

on:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: deploy-production
  cancel-in-progress: false # a deploy that is cut off leaves its release pending

jobs:
  deploy:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: production
    env:
      GATEHOUSE_ENV: production
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make setup
      - name: Reach the cluster
        env:
          KUBECONFIG_FILE: ${{ secrets.KUBECONFIG }}
        run: |
          umask 077
          mkdir -p ~/.kube
          printf '%s\n' "$KUBECONFIG_FILE" > ~/.kube/config
      - name: Review against the cluster, deploy and verify
        # Give each Secret's value here, as in: env: { TF_VAR_secret_apps_db_password: ... }
        run: |
          . .tools/activate
          gatehouse review --post
          cdktf deploy '*' --auto-approve
          gatehouse verify
