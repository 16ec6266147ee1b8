# Copy to .gitlab-ci.yml. The stacks need a shared state backend, as a runner keeps no file.
#
# GITLAB_TOKEN: a project access token with the role Reporter and the scope `api`. Mask it, and do not protect it, or
# merge requests do not get it. A fork's pipeline has none, and its review is then in the job's log.
# KUBECONFIG_FILE: a protected variable of the type File, for the environment `production`.
# Turn on "Prevent outdated deployment jobs", as a resource group does not keep the order of commits.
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
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - install -D -m 600 "$KUBECONFIG_FILE" ~/.kube/config
    - gatehouse review
    - cdktf deploy '*' --auto-approve
    - gatehouse verify
