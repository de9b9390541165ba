"""The four-direction selective scan of VM-UNet, and its back ends."""
