# Copy to .gitlab-ci.yml. The stacks need a shared state backend, as a runner keeps no file.
#
# GITLAB_TOKEN: a project access token with the role Reporter and the scope `api`. Mask it, and do not protect it, or
# merge requests do not get it. A fork's pipeline has none, and its review is then in the job's log.
# One login, as protected variables for the environment `production`:
#   EKS: EKS_CLUSTER, AWS_REGION and AWS_ROLE_ARN. The image must have `aws`.
#   GKE: GKE_CLUSTER, GKE_LOCATION, GCP_PROJECT, GCP_SERVICE_ACCOUNT and GCP_IDENTITY_PROVIDER, a provider that allows
#        the audience below. The image must have `gcloud` and `gke-gcloud-auth-plugin`.
#   Any other cluster: KUBECONFIG_FILE, of the type File, with a context named `production`.
# Turn on "Prevent outdated deployment jobs", as a resource group does not keep the order of commits.
# Add a pipeline schedule for the default branch, which runs the job `drift`.
default:
  image: python:3.13
  before_script:
    - make setup
    - . .tools/activate

variables:
  GATEHOUSE_ENV: production

.cluster:
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
    GCP_ID_TOKEN:
      aud: $CI_SERVER_URL
  script:
    - &log-in |
      export KUBECONFIG=~/.kube/config # activate has pointed it at the embedded cluster
      token=$(mktemp)
      if [ -n "$EKS_CLUSTER" ]; then
        printf '%s' "$AWS_ID_TOKEN" > "$token"
        export AWS_WEB_IDENTITY_TOKEN_FILE="$token"
        aws eks update-kubeconfig --name "$EKS_CLUSTER" --alias production
      elif [ -n "$GKE_CLUSTER" ]; then
        printf '%s' "$GCP_ID_TOKEN" > "$token"
        gcloud iam workload-identity-pools create-cred-config "$GCP_IDENTITY_PROVIDER" \
          --service-account "$GCP_SERVICE_ACCOUNT" --credential-source-file "$token" --output-file "$token.json"
        gcloud auth login --cred-file "$token.json"
        gcloud container clusters get-credentials "$GKE_CLUSTER" --location "$GKE_LOCATION" --project "$GCP_PROJECT"
        kubectl config rename-context "gke_${GCP_PROJECT}_${GKE_LOCATION}_$GKE_CLUSTER" production
      else
        install -D -m 600 "$KUBECONFIG_FILE" "$KUBECONFIG"
      fi

review:
  stage: test
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    # A merged-results pipeline has the target's commit. Any other is compared with where its branch began.
    - gatehouse review --base "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}" --post

deploy:
  extends: .cluster
  stage: deploy
  interruptible: false
  resource_group: production
  environment: production
  rules:
    - if: $CI_PIPELINE_SOURCE =~ /^(push|web)$/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
  script:
    - *log-in
    # The deploy stops if its plan has a change that the review against the commit before the merge lacks. A pipeline
    # that is run by hand has only zeros for that commit, and is held to nothing.
    - BASE=$(echo "$CI_COMMIT_BEFORE_SHA" | sed '/^0*$/d')
    - gatehouse deploy --yes ${BASE:+--expect-base "$BASE"}

drift:
  extends: .cluster
  stage: deploy
  resource_group: production
  environment:
    name: production
    action: verify
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - *log-in
    - failed=0
    - gatehouse review --fail-on-changes || failed=1
    - gatehouse verify || failed=1
    - exit "$failed"
