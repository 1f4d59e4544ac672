"""Files in and out: their formats, axes and times, and how several are joined."""
