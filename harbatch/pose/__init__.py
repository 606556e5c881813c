"""Person detectors, pose estimators, and the runtimes that execute their networks."""
