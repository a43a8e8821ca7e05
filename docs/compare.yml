name: First output

on: pull_request

permissions:
  contents: read
  pull-requests: write

# An older run must not finish last and replace the newer one's comment.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - name: Install firstout
        env:
          # Edit: write the address of firstout's archive here, and its checksum from the .sha256 file beside it.
          # A repository variable would be empty for a pull request from a fork.
          FIRSTOUT_ARCHIVE: ""
          FIRSTOUT_SHA256: ""
        run: |
          mkdir "$RUNNER_TEMP/firstout" && cd "$RUNNER_TEMP/firstout"
          curl -fsSL -o archive.tar.gz "${FIRSTOUT_ARCHIVE:?write the address of the firstout archive in this workflow}"
          echo "${FIRSTOUT_SHA256:?write the checksum of the archive in this workflow}  archive.tar.gz" | sha256sum --check
          tar -xzf archive.tar.gz --strip-components=1
          echo "$PWD" >> "$GITHUB_PATH"
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      # This checks out the pull request merged into its base branch, so the control is that commit's first parent.
      # The folders' names are of equal length, so that neither side has the longer paths.
      - uses: actions/checkout@v4
        with:
          path: head
          fetch-depth: 2
          persist-credentials: false
      - name: Check out the base
        run: git -C head worktree add --detach ../base 'HEAD^1'

      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # Edit: build your agent.
      - name: Build both sides
        run: |
          for side in base head; do
            (cd "$side" && npm ci && npm run bundle && npm run prepare:package)
          done

      # Edit: name your target. cli-entry.js is the package's `bin`: the launcher that users run, and a part of their wait.
      - name: Compare
        run: firstout compare qwen=base/dist/cli-entry.js qwen=head/dist/cli-entry.js --budget 2% --time-limit 1200 --out result

      - name: Summarize
        if: ${{ !cancelled() && hashFiles('result/report.md') != '' }}
        run: cat result/report.md >> "$GITHUB_STEP_SUMMARY"

      # A pull request from another repository gets a token that cannot comment.
      - name: Comment
        if: >-
          ${{ !cancelled() && hashFiles('result/report.md') != ''
          && github.event.pull_request.head.repo.full_name == github.repository }}
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          ISSUES: repos/${{ github.repository }}/issues
          NUMBER: ${{ github.event.pull_request.number }}
          # All workflows comment as one user, so this first line tells this job's comment from theirs.
          MARKER: "<!-- firstout: ${{ github.workflow }}, ${{ github.job }} -->"
        run: |
          { printf '%s\n\n' "$MARKER"; cat result/report.md; } > comment.md
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
          id=$(gh api "$ISSUES/$NUMBER/comments" --paginate --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api "$ISSUES/comments/$id" --method PATCH --field body=@comment.md --silent
          else
            gh api "$ISSUES/$NUMBER/comments" --method POST --field body=@comment.md --silent
          fi

      # Never the whole folder: with CI unset, it has a diagnostics.log that may hold secrets.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: firstout
          path: |
            result/result.json
            result/report.md
            result/report.html
