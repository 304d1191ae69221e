"""Progress reports for work that builds several indexes."""

from nearish.jobs import Job, Progress


def staged(name: str, job: Job) -> Progress:
    """Progress that says which of several builds it is."""
    return lambda stage, done, total: job.report(f"{name}: {stage}", done, total)
