# Needs one of the logins in README.md. The state is in the cluster, as a runner keeps no file.
name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch: # is held to no pull request: for drift, or for changes that an earlier deploy left undone

permissions:
  contents: read
  id-token: write # for a cloud's login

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
      - name: Log in to AWS
        if: vars.EKS_CLUSTER
        uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Reach EKS
        if: vars.EKS_CLUSTER
        env:
          EKS_CLUSTER: ${{ vars.EKS_CLUSTER }}
        run: aws eks update-kubeconfig --name "$EKS_CLUSTER" --alias production --kubeconfig ~/.kube/config
      - name: Log in to Google Cloud
        if: vars.GKE_CLUSTER
        uses: google-github-actions/auth@v2
        with:
          workload_identity_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - name: Get a kubeconfig for GKE
        if: vars.GKE_CLUSTER
        uses: google-github-actions/get-gke-credentials@v2
        with:
          cluster_name: ${{ vars.GKE_CLUSTER }} # projects/PROJECT/locations/LOCATION/clusters/NAME
          context_name: production
      - name: Reach GKE
        if: vars.GKE_CLUSTER
        run: install -D -m 600 "$KUBECONFIG" ~/.kube/config
      - name: Reach any other cluster
        if: ${{ !vars.EKS_CLUSTER && !vars.GKE_CLUSTER }}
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
