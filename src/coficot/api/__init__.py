"""The public classes. They join a job or a solver to files, frames, pages and progress."""
