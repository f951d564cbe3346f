"""Fits that go on without their client. `dtrees.jobs` is a function, so this has another name."""
