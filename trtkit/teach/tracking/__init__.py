"""Progress: the record of verdicts in a course folder, and its views for a learner and a class."""
