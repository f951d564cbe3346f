"""Fits that outlive their client. The package is not named `jobs`, which is a public function."""
