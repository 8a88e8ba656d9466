apiVersion: v2
name: dra-driver-nvidia-gpu
description: A small chart with the shape of the DRA driver's, for tests
version: 0.4.1
