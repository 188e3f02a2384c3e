"""Installing the GPU packages that suit this machine: `python -m trtkit.install`."""
