# Installs Edgesmith from your own copy of its repository, and compares with a committed baseline.
on: pull_request
jobs:
  budget:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: sudo apt-get install -y qemu-system-arm qemu-user && pip install "git+$EDGESMITH_REPOSITORY"
        env: { EDGESMITH_REPOSITORY: "${{ vars.EDGESMITH_REPOSITORY }}" }
      - run: >-
          edgesmith check model.tflite --budget budget.toml --baseline baseline.json
          --markdown "$GITHUB_STEP_SUMMARY"
