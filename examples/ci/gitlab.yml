# Runs batch.yaml on request, and pushes what landed. Add it to .gitlab-ci.yml, and set these CI/CD variables:
#   ANTHROPIC_API_KEY   masked and protected
#   CORDON_REPOSITORY   the git URL of your copy of Cordon
#   PUSH_URL            this project's URL, with a token that may push; masked and protected
# The runner must allow user namespaces: see "GitLab" in docs/batch.md.
batch:
  image: node:22
  when: manual
  timeout: 1h
  variables:
    CORDON_HOME: $CI_PROJECT_DIR/.cordon-state
  script:
    - tools=$(mktemp -d)
    - git clone --quiet --depth 1 "$CORDON_REPOSITORY" "$tools"
    - bash "$tools/assets/ci/prepare.sh"
    - npm ci
    - node "$tools/dist/cordon.js" batch batch.yaml --max-usd 50 --timeout 50m --junit junit.xml --markdown report.md
  after_script:
    - git push "$PUSH_URL" 'refs/heads/cordon/*:refs/heads/cordon/*'
  artifacts:
    when: always
    access: developer
    paths: [report.md, .cordon-state/runs/]
    exclude: [.cordon-state/runs/*/host-*.json]
    reports:
      junit: junit.xml
