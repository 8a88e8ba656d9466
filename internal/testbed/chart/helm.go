package chart

import "embed"

// ForHelm contains small substitutes for NVIDIA's two charts, for tests that run the real Helm.
//
//go:embed gpu-operator dra-driver-nvidia-gpu
var ForHelm embed.FS
