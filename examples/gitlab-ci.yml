# Copy to .gitlab-ci.yml. The stacks need a shared state backend, as a runner keeps no file.
#
# GITLAB_TOKEN: a project access token with the role Reporter and the scope `api`. Mask it, and do not protect it, or
# merge requests do not get it. A fork's pipeline has none, and its review is then in the job's log.
# KUBECONFIG_FILE: a protected variable of the type File, for the environment `production`.
# Turn on "Prevent outdated deployment jobs", as a resource group does not keep the order of commits.
# Add a pipeline schedule for the default branch, which runs the job `drift`.
default:
  image: python:3.13
  before_script:
    - make setup
    - . .tools/activate

variables:
  GATEHOUSE_ENV: production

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
  stage: deploy
  interruptible: false
  resource_group: production
  environment: production
  rules:
    - if: $CI_PIPELINE_SOURCE =~ /^(push|web)$/ && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
  script:
    - install -D -m 600 "$KUBECONFIG_FILE" ~/.kube/config
    # The deploy stops if its plan has a change that the review against the commit before the merge lacks. A pipeline
    # that is run by hand has only zeros for that commit, and is held to nothing.
    - BASE=$(echo "$CI_COMMIT_BEFORE_SHA" | sed '/^0*$/d')
    - gatehouse deploy --yes ${BASE:+--expect-base "$BASE"}

drift:
  stage: deploy
  resource_group: production
  environment:
    name: production
    action: verify
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - install -D -m 600 "$KUBECONFIG_FILE" ~/.kube/config
    - failed=0
    - gatehouse review --fail-on-changes || failed=1
    - gatehouse verify || failed=1
    - exit "$failed"
