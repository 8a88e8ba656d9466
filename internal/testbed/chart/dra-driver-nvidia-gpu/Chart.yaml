apiVersion: v2
name: dra-driver-nvidia-gpu
description: The test bed's stand-in for NVIDIA's chart. It takes the same values, and installs nothing that runs.
version: 0.4.1
appVersion: 0.4.1
