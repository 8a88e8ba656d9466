package chart

import "embed"

// ForHelm has a folder for each of the two charts, for tests that run the real Helm without NVIDIA's.
//
//go:embed gpu-operator dra-driver-nvidia-gpu
var ForHelm embed.FS
