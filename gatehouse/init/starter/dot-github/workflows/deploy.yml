# Needs the secret KUBECONFIG. The state is in the cluster, as a runner keeps no file.
name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch: # is held to no pull request: for drift, or for changes that an earlier deploy left undone

permissions:
  contents: read

concurrency:
  group: deploy-production
  cancel-in-progress: false # a deploy that is cancelled rolls back what it had begun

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
          fetch-depth: 0 # for the commit before the merge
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
        env:
          # The deploy stops if its plan has a change that the review against this commit lacks.
          BASE: ${{ !github.event.created && github.event.before || '' }}
          # Give each Secret's value here too, as TF_VAR_secret_apps_db_password and so on.
        run: | # with exec, the signal of a cancelled job reaches the command
          . .tools/activate
          exec gatehouse deploy --yes --post ${BASE:+--expect-base "$BASE"}
