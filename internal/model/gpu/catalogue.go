package gpu

// Nothing in the catalogue was measured on hardware by this project. Its sources:
//
//   - Profile names, maxima, balanced geometries and device filters: the built-in MIG
//     configs of NVIDIA's GPU Operator v26.7.0.
//   - Product names: the README of NVIDIA's open-gpu-kernel-modules 595.45.04, and
//     the PCI id database. The names of the V100 PCIe boards are unconfirmed.
//   - Memory and compute capability: NVIDIA's MIG user guide and published
//     nvidia-smi output. For the B300 and GB300, memory is that of the largest profile.
//   - Placements: published output of "nvidia-smi mig -lgipp", except where
//     PlacementsAssumed is set. Those of the RTX PRO 6000 rest on a single capture.
//
// The driver derives a profile's name from the memory that it reports, so names
// can shift between driver releases.
var catalogue = []*Model{
	{
		ID: "a30", MemoryGB: 24, ComputeCapability: "8.0", ComputeSlices: 4, MemorySlices: 4,
		Products: []Product{{"NVIDIA A30", "0x20B710DE"}},
		Profiles: []Profile{
			a30Quarter.named("1g.6gb"), a30Quarter.once("1g.6gb+me"),
			a30Half.named("2g.12gb"), a30Half.once("2g.12gb+me"),
			a30Whole.named("4g.24gb"),
		},
		Balanced: Geometry{"1g.6gb": 2, "2g.12gb": 1},
	},
	sevenSlices(Model{
		ID: "a100-40gb", MemoryGB: 40, ComputeCapability: "8.0",
		Products: []Product{
			{"NVIDIA A100-SXM4-40GB", "0x20B010DE"},
			{"NVIDIA A100-PCIE-40GB", "0x20F110DE"},
			{"", "0x20B110DE"},
		},
	}, "1g.5gb", "1g.10gb", "2g.10gb", "3g.20gb", "4g.20gb", "7g.40gb"),
	sevenSlices(Model{
		ID: "a100-80gb", MemoryGB: 80, ComputeCapability: "8.0",
		Products: []Product{
			{"NVIDIA A100-SXM4-80GB", "0x20B210DE"},
			{"NVIDIA A100 80GB PCIe", "0x20B510DE"},
		},
	}, "1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"),
	sevenSlices(Model{
		ID: "h100-80gb", MemoryGB: 80, ComputeCapability: "9.0",
		Products: []Product{
			{"NVIDIA H100 80GB HBM3", "0x233010DE"},
			{"NVIDIA H100 PCIe", "0x233110DE"},
		},
	}, "1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"),
	sevenSlices(Model{
		ID: "h100-94gb", MemoryGB: 94, ComputeCapability: "9.0",
		Products: []Product{
			{"NVIDIA H100 NVL", "0x232110DE"},
			{"NVIDIA H100", "0x233910DE"},
		},
	}, "1g.12gb", "1g.24gb", "2g.24gb", "3g.47gb", "4g.47gb", "7g.94gb"),
	sevenSlices(Model{
		ID: "h100-96gb", MemoryGB: 96, ComputeCapability: "9.0", PlacementsAssumed: true,
		Products: []Product{{"", "0x233D10DE"}},
	}, "1g.12gb", "1g.24gb", "2g.24gb", "3g.48gb", "4g.48gb", "7g.96gb"),
	sevenSlices(Model{
		ID: "h200", MemoryGB: 141, ComputeCapability: "9.0", PlacementsAssumed: true,
		Products: []Product{
			{"NVIDIA H200", "0x233510DE"},
			{"NVIDIA H200 NVL", "0x233B10DE"},
		},
	}, "1g.18gb", "1g.35gb", "2g.35gb", "3g.71gb", "4g.71gb", "7g.141gb"),
	sevenSlices(Model{
		ID: "gh200-96gb", MemoryGB: 96, ComputeCapability: "9.0", PlacementsAssumed: true,
		Products: []Product{
			{"NVIDIA GH200 120GB", "0x234210DE"},
			{"NVIDIA GH200 480GB", "0x234210DE"},
		},
	}, "1g.12gb", "1g.24gb", "2g.24gb", "3g.48gb", "4g.48gb", "7g.96gb"),
	sevenSlices(Model{
		ID: "gh200-144gb", MemoryGB: 144, ComputeCapability: "9.0", PlacementsAssumed: true,
		Products: []Product{{"NVIDIA GH200 144G HBM3e", "0x234810DE"}},
	}, "1g.18gb", "1g.36gb", "2g.36gb", "3g.72gb", "4g.72gb", "7g.144gb"),
	sevenSlices(Model{
		ID: "b200", MemoryGB: 180, ComputeCapability: "10.0", PlacementsAssumed: true,
		Products: []Product{{"NVIDIA B200", "0x290110DE"}},
	}, "1g.23gb", "1g.45gb", "2g.45gb", "3g.90gb", "4g.90gb", "7g.180gb"),
	sevenSlices(Model{
		ID: "gb200", MemoryGB: 186, ComputeCapability: "10.0", PlacementsAssumed: true,
		Products: []Product{{"NVIDIA GB200", "0x294110DE"}},
	}, "1g.23gb", "1g.47gb", "2g.47gb", "3g.93gb", "4g.93gb", "7g.186gb"),
	sevenSlices(Model{
		ID: "b300", MemoryGB: 269, PlacementsAssumed: true,
		Products: []Product{{"NVIDIA B300 SXM6 AC", "0x318210DE"}},
	}, "1g.34gb", "1g.67gb", "2g.67gb", "3g.135gb", "4g.135gb", "7g.269gb"),
	sevenSlices(Model{
		ID: "gb300", MemoryGB: 278, PlacementsAssumed: true,
		Products: []Product{{"NVIDIA GB300", "0x31C210DE"}},
	}, "1g.35gb", "1g.70gb", "2g.70gb", "3g.139gb", "4g.139gb", "7g.278gb"),
	{
		ID: "rtx-pro-6000", MemoryGB: 96, ComputeCapability: "12.0", ComputeSlices: 4, MemorySlices: 12,
		Products: []Product{
			{"NVIDIA RTX PRO 6000 Blackwell Server Edition", "0x2BB510DE"},
			{"NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "0x2BB110DE"},
			{"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "0x2BB410DE"},
		},
		Profiles: []Profile{
			rtxQuarter.named("1g.24gb"), rtxQuarter.once("1g.24gb+me"), rtxQuarter.named("1g.24gb+gfx"),
			rtxQuarter.once("1g.24gb+me.all"), rtxQuarter.named("1g.24gb-me"),
			rtxHalf.named("2g.48gb"), rtxHalf.named("2g.48gb+gfx"),
			rtxHalf.once("2g.48gb+me.all"), rtxHalf.named("2g.48gb-me"),
			rtxWhole.named("4g.96gb"), rtxWhole.named("4g.96gb+gfx"),
		},
		Balanced: Geometry{"1g.24gb": 2, "2g.48gb": 1},
	},
	{
		ID: "t4", MemoryGB: 16, ComputeCapability: "7.5",
		Products: []Product{{"Tesla T4", "0x1EB810DE"}},
	},
	{
		ID: "l4", MemoryGB: 24, ComputeCapability: "8.9",
		Products: []Product{{"NVIDIA L4", "0x27B810DE"}},
	},
	{
		ID: "a10", MemoryGB: 24, ComputeCapability: "8.6",
		Products: []Product{{"NVIDIA A10", "0x223610DE"}},
	},
	{
		ID: "a10g", MemoryGB: 24, ComputeCapability: "8.6",
		Products: []Product{{"NVIDIA A10G", "0x223710DE"}},
	},
	{
		ID: "l40", MemoryGB: 48, ComputeCapability: "8.9",
		Products: []Product{{"NVIDIA L40", "0x26B510DE"}},
	},
	{
		ID: "l40s", MemoryGB: 48, ComputeCapability: "8.9",
		Products: []Product{{"NVIDIA L40S", "0x26B910DE"}},
	},
	{
		ID: "v100-16gb", MemoryGB: 16, ComputeCapability: "7.0",
		Products: []Product{
			{"Tesla V100-SXM2-16GB", "0x1DB110DE"},
			{"Tesla V100-PCIE-16GB", "0x1DB410DE"},
		},
	},
	{
		ID: "v100-32gb", MemoryGB: 32, ComputeCapability: "7.0",
		Products: []Product{
			{"Tesla V100-SXM2-32GB", "0x1DB510DE"},
			{"Tesla V100-PCIE-32GB", "0x1DB610DE"},
		},
	},
}
