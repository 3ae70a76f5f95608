"""Result folders and resumable jobs."""
