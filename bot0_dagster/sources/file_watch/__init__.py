"""The watch source. Events come from comparing files with a checkpoint; OS notifications only start scans."""
