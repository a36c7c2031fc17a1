"""The commands that fit or import models."""
