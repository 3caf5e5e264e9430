# yaml-language-server: $schema=../../schemas/batch.json
# Moves every package of a monorepo to ES modules, and then fixes the docs.
# Copy it to your repository, and see what it would do: cordon batch batch.yaml --dry-run
verify: npm test
budget: { usd: 50 }

defaults:
  budget: { usd: 2, minutes: 15 }

tasks:
  - id: esm
    each: { glob: packages/*/ }
    description: Move {{item}} to ES modules
    prompt: |
      Move the package in {{item}} from CommonJS to ES modules: set "type": "module" in its package.json, and
      replace require and module.exports in its sources and tests. Keep its exports and its behaviour as they are.
      In your summary, name anything that those who import it must do differently.
    sandbox:
      write: ["{{item}}/**"]
    verify: npm test --prefix {{item}}

  - id: docs
    needs: [esm]
    description: Show imports in the docs
    prompt: Every package is now an ES module. Make the examples in README.md and docs/ import them.
    sandbox:
      write: [README.md, docs/**]
