# Fails if the cluster no longer matches the code. It changes nothing, and needs the secret KUBECONFIG.
name: Drift

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 30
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
      - name: Plan and verify
        run: |
          . .tools/activate
          failed=0
          gatehouse review --fail-on-changes --post --title Drift || failed=1
          gatehouse verify || failed=1
          exit "$failed"
