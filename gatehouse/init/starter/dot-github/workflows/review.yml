# It gets no secret, so it is safe for forks: it compares code with code.
name: Review

on: pull_request

permissions:
  contents: read
  pull-requests: write # read-only for a fork, whose review is then in the job summary

concurrency:
  group: review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      GATEHOUSE_ENV: production
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge, and the base that it was made on
          persist-credentials: false
      - run: make setup
      - name: Review
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          . .tools/activate
          gatehouse review --base 'HEAD^1' --post
