"""The code behind the book. The public interface is what the `__all__` of each folder lists."""

__version__ = "0.3.0"
