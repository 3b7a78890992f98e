"""What a study or an audit can measure. Each measure is one entry, in the file of its subject.

Importing those files fills MEASURES.
"""

from helpers.study.measures import attacks, balls, coverage, errors, flatness, tracked, translation, twins  # noqa: F401
