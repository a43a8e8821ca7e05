name: First output

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  compare:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # Folder names of equal length, so that neither side has the longer paths.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: head
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22

      - name: Build both sides
        run: |
          for side in base head; do
            (cd "$side" && npm ci && npm run bundle)
          done

      - name: Install firstout
        env:
          # Set this repository variable to the git URL of firstout.
          FIRSTOUT_REPOSITORY: ${{ vars.FIRSTOUT_REPOSITORY }}
        run: |
          cargo install --locked --git "$FIRSTOUT_REPOSITORY"
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Compare
        run: firstout compare qwen=base/dist/cli.js qwen=head/dist/cli.js --explore --pairs 60 --out result

      - name: Summarize
        if: ${{ !cancelled() && hashFiles('result/report.md') != '' }}
        run: cat result/report.md >> "$GITHUB_STEP_SUMMARY"

      # A fork's token cannot comment.
      - name: Comment
        if: ${{ !cancelled() && hashFiles('result/report.md') != '' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file result/report.md --edit-last --create-if-none

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: firstout
          path: result
