"""The steps of the GitHub Action, which `action.yml` runs. They are no public interface."""
