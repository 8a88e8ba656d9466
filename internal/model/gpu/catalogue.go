package gpu

import "slices"

var catalogue = slices.Concat(migModels, variants, wholeModels)

// Nothing in the catalogue was measured on hardware by this project. Its sources:
//
//   - Profile names, maxima, balanced geometries and device filters: the built-in MIG
//     configs of NVIDIA's GPU Operator v26.7.0. For the RTX PRO 5000 and 4500, the MIG user guide.
//   - Product names: the README of NVIDIA's open-gpu-kernel-modules 595.45.04, and
//     the PCI id database. The name of the RTX PRO 4500 Server Edition is from published output.
//   - Memory and compute capability: NVIDIA's MIG user guide and published
//     nvidia-smi output. For the B300 and GB300, memory is that of the largest profile.
//   - Placements: published output of "nvidia-smi mig -lgipp", except where
//     PlacementsAssumed is set. Those of the RTX PRO 6000 rest on a single capture.
//
// The driver derives a profile's name from the memory that it reports, so names
// can shift between driver releases.
var migModels = []*Model{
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
		ID: "b300", MemoryGB: 269, ComputeCapability: "10.3", PlacementsAssumed: true,
		Products: []Product{{"NVIDIA B300 SXM6 AC", "0x318210DE"}},
	}, "1g.34gb", "1g.67gb", "2g.67gb", "3g.135gb", "4g.135gb", "7g.269gb"),
	sevenSlices(Model{
		ID: "gb300", MemoryGB: 278, ComputeCapability: "10.3", PlacementsAssumed: true,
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
		ID: "rtx-pro-5000", MemoryGB: 48, ComputeCapability: "12.0", ComputeSlices: 2, MemorySlices: 2, PlacementsAssumed: true,
		Products: []Product{{"NVIDIA RTX PRO 5000 Blackwell", "0x2BB310DE"}},
		Profiles: []Profile{
			oneOfTwo.named("1g.24gb"), oneOfTwo.once("1g.24gb+me"), oneOfTwo.named("1g.24gb+gfx"),
			oneOfTwo.once("1g.24gb+me.all"), oneOfTwo.named("1g.24gb-me"),
			twoOfTwo.named("2g.48gb"), twoOfTwo.named("2g.48gb+gfx"),
		},
	},
	{
		ID: "rtx-pro-4500", MemoryGB: 32, ComputeCapability: "12.0", ComputeSlices: 2, MemorySlices: 2, PlacementsAssumed: true,
		Products: []Product{
			{"NVIDIA RTX PRO 4500 Blackwell", "0x2C3110DE"},
			{"NVIDIA RTX PRO 4500 Blackwell Server Edition", ""},
		},
		Profiles: []Profile{
			oneOfTwo.named("1g.16gb"), oneOfTwo.named("1g.16gb+gfx"), oneOfTwo.once("1g.16gb+me.all"), oneOfTwo.named("1g.16gb-me"),
			twoOfTwo.named("2g.32gb"), twoOfTwo.named("2g.32gb+gfx"),
		},
	},
}

// variants have the profiles of another model. The operator's built-in MIG configs show that for all but the
// A800-SXM4-40GB and the H20-3e, which are inferred from their memory.
var variants = []*Model{
	variant("a800-40gb", "a100-40gb", "8.0", Product{"NVIDIA A800 40GB Active", "0x20F610DE"}, Product{"NVIDIA A800-SXM4-40GB", "0x20BD10DE"}),
	variant("a800-80gb", "a100-80gb", "8.0",
		Product{"NVIDIA A800-SXM4-80GB", "0x20F310DE"}, Product{"NVIDIA A800 80GB PCIe", "0x20F510DE"}, Product{"NVIDIA A800 80GB PCIe LC", "0x20F510DE"}),
	variant("pg509-200", "a100-40gb", "8.0", Product{"NVIDIA A100-PG509-200", "0x20B010DE"}),
	variant("pg509-210", "a100-80gb", "8.0", Product{"NVIDIA PG509-210", "0x20B210DE"}),
	variant("pg506-232", "h100-96gb", "8.0", Product{"NVIDIA PG506-232", "0x20B610DE"}),
	variant("h800-80gb", "h100-80gb", "9.0", Product{"NVIDIA H800", "0x232410DE"}, Product{"NVIDIA H800 PCIe", "0x232210DE"}),
	variant("h800-94gb", "h100-94gb", "9.0", Product{"NVIDIA H800 NVL", "0x233A10DE"}),
	variant("h20", "h100-96gb", "9.0", Product{"NVIDIA H20", "0x232910DE"}),
	variant("h20-3e", "h200", "9.0", Product{"NVIDIA H20-3e", "0x232C10DE"}),
}

// variant returns a model with the memory and the profiles of the one whose id is like.
func variant(id, like, capability string, products ...Product) *Model {
	m := *migModels[slices.IndexFunc(migModels, func(m *Model) bool { return m.ID == like })]
	m.ID = id
	m.ComputeCapability = capability
	m.Products = products
	m.PlacementsAssumed = true
	return &m
}
