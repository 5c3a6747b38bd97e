# Uses a server, and a wheel from `python -m build`. Run it on the default branch first, to seed the baseline.
budget:
  image: python:3.11
  script:
    - pip install "$EDGESMITH_WHEEL"
    - >-
      edgesmith check model.tflite --budget budget.toml --server "$EDGESMITH_URL"
      --baseline "$CI_DEFAULT_BRANCH" --label "$CI_COMMIT_REF_NAME" --junit budget.xml
  retry: { max: 2, exit_codes: 3 }
  artifacts:
    when: always
    reports: { junit: budget.xml }
