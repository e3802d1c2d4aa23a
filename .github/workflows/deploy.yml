name: Deploy

# Off until the repository has the variables AWS_DEPLOY_ROLE and STACK. docs/deploying.md has the steps.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# CloudFormation takes one change at a time, and stopping this job would not stop it.
concurrency:
  group: deploy
  cancel-in-progress: false

jobs:
  # This job runs the agent and its packages, so it has no way to sign in to AWS.
  build:
    if: vars.AWS_DEPLOY_ROLE != ''
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.13"
      - run: make test
      - run: make build
      # An artifact by itself would lose hidden files, and which files are programs.
      - id: pack
        run: tar --create --dereference --hard-dereference --file "$RUNNER_TEMP/build.tar" --directory .aws-sam .
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7
        with:
          name: build
          path: ${{ runner.temp }}/build.tar
          retention-days: 1
          overwrite: true

  # Any step of this job can sign in to AWS. So it runs nothing of the agent's, and only packages with a pinned hash.
  deploy:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
      id-token: write
    env:
      SECTION: ${{ vars.ENV || 'default' }}
      # A fork inherits samconfig.toml but not this variable, which is the consent to update that stack.
      STACK: ${{ vars.STACK }}
      SAM_CLI_TELEMETRY: "0"
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.13"
      - name: Install SAM and the deploy code
        id: install
        run: |
          python -m venv .tools/sam
          .tools/sam/bin/pip install --quiet --require-hashes --only-binary :all: -r requirements/tools/sam.txt
          python -m venv .venv
          .venv/bin/pip install --quiet --require-hashes --only-binary :all: -r .github/requirements.txt
          .venv/bin/pip install --quiet --no-index --no-deps --no-build-isolation -r requirements/finch-agent.txt
      - name: Read the region, and drop the profile, which only your own machine has
        id: settings
        run: |
          .venv/bin/python - <<'END'
          import os, sys
          from pathlib import Path
          from finch_devkit.project import samconfig

          env, stack = (os.environ[name].strip() for name in ("SECTION", "STACK"))
          config = samconfig.read(Path.cwd(), env)
          if config.stack_name != stack or not config.region:
              sys.exit(f"Commit a samconfig.toml whose [{env}] has a region, and the stack that STACK names.")
          for other, theirs in samconfig.environments(Path.cwd()).items():
              if theirs.profile != config.profile:  # with no profiles, its stack could be taken for this one
                  samconfig.write(Path.cwd(), other, stack_name=None)
          if config.profile:
              samconfig.write(Path.cwd(), env, profile=None)
          with open(os.environ["GITHUB_OUTPUT"], "a") as output:
              print(f"region={config.region}", file=output)
          END
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: build
          path: ${{ runner.temp }}/built
      - uses: aws-actions/configure-aws-credentials@8df5847569e6427dd6c4fb1cf565c83acfa8afa7 # v6.0.0
        with:
          role-to-assume: ${{ vars.AWS_DEPLOY_ROLE }}
          aws-region: ${{ steps.settings.outputs.region }}
      - name: Deploy what was built
        id: ship
        run: >-
          PATH="$PWD/.tools/sam/bin:$PATH" .venv/bin/python -m finch_devkit.project.deploy
          --env "$SECTION" --take-over "$STACK" --built "$RUNNER_TEMP/built/build.tar"
