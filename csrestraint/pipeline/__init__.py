"""One job done on every model of many files: streamed, in parallel, and resumable. See `run.run_job`."""
