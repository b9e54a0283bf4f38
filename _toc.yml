format: jb-book
root: chapters/index
parts:
  - caption: Start here
    chapters:
      - file: chapters/overview
      - file: chapters/pharmacokinetics
  - caption: Foundations
    numbered: 2
    chapters:
      - file: chapters/01-sources
      - file: chapters/02-repeated-measurements
      - file: chapters/03-moments
      - file: chapters/04-likelihood
  - caption: Choosing a model
    numbered: 2
    chapters:
      - file: chapters/05-comparison
      - file: chapters/06-frequencies
      - file: chapters/07-boundary
      - file: chapters/08-prediction
      - file: chapters/09-diagnostics
  - caption: In practice
    numbered: 2
    chapters:
      - file: chapters/10-schedules
      - file: chapters/11-rivals
      - file: chapters/12-population
      - file: chapters/13-sde-tool
      - file: chapters/14-case-studies
      - file: chapters/15-own-data
      - file: chapters/16-summary
  - caption: Learn and teach
    chapters:
      - file: chapters/game
      - file: chapters/learner-guide
      - file: chapters/instructor-guide
  - caption: Reference
    chapters:
      - file: chapters/primer
      - file: chapters/appendix
      - file: chapters/checklist
      - file: chapters/glossary
      - file: chapters/other-software
      - file: chapters/file-formats
      - file: chapters/compare-reference
      - file: chapters/api
      - file: chapters/references
      - file: chapters/licences
