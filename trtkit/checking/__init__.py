"""Is this plugin right? Cases, diagnoses and verdicts."""
