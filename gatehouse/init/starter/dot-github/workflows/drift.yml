# Fails if the cluster no longer matches the code. It changes nothing, and needs one of the logins in README.md.
name: Drift

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write # for a cloud's login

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
      - name: Plan and verify
        run: |
          . .tools/activate
          failed=0
          gatehouse review --fail-on-changes --post --title Drift || failed=1
          gatehouse verify || failed=1
          exit "$failed"
