package gpu

// wholeModels have no MIG. Names and PCI ids are from the README of NVIDIA's open-gpu-kernel-modules 595.45.04. It
// lacks the T4G and every GPU before Turing, whose ids are from the PCI id database and whose names are unconfirmed.
//
// Memory is that of one GPU, of which a K80 or an M60 has two and an A16 four. The GB10 shares the host's.
var wholeModels = []*Model{
	// Kepler and Maxwell
	Whole("k80", 12, "3.7", Product{"Tesla K80", "0x102D10DE"}),
	Whole("m60", 8, "5.2", Product{"Tesla M60", "0x13F210DE"}),
	// Pascal
	Whole("p4", 8, "6.1", Product{"Tesla P4", "0x1BB310DE"}),
	Whole("p40", 24, "6.1", Product{"Tesla P40", "0x1B3810DE"}),
	Whole("p100", 16, "6.0", Product{"Tesla P100-PCIE-16GB", "0x15F810DE"}, Product{"Tesla P100-SXM2-16GB", "0x15F910DE"}),
	// Volta
	Whole("v100-16gb", 16, "7.0", Product{"Tesla V100-SXM2-16GB", "0x1DB110DE"}, Product{"Tesla V100-PCIE-16GB", "0x1DB410DE"}),
	Whole("v100-32gb", 32, "7.0", Product{"Tesla V100-SXM2-32GB", "0x1DB510DE"}, Product{"Tesla V100-PCIE-32GB", "0x1DB610DE"}),
	Whole("v100s", 32, "7.0", Product{"Tesla V100S-PCIE-32GB", "0x1DF610DE"}),
	// Turing
	Whole("t4", 16, "7.5", Product{"Tesla T4", "0x1EB810DE"}),
	Whole("t4g", 16, "7.5", Product{"NVIDIA T4G", "0x1EB410DE"}),
	Whole("quadro-rtx-4000", 8, "7.5", Product{"Quadro RTX 4000", "0x1EB110DE"}),
	Whole("quadro-rtx-5000", 16, "7.5", Product{"Quadro RTX 5000", "0x1EB010DE"}),
	Whole("quadro-rtx-6000", 24, "7.5", Product{"Quadro RTX 6000", "0x1E3010DE"}),
	Whole("quadro-rtx-8000", 48, "7.5", Product{"Quadro RTX 8000", "0x1E3010DE"}),
	Whole("rtx-2080-ti", 11, "7.5", Product{"NVIDIA GeForce RTX 2080 Ti", "0x1E0410DE"}),
	// Ampere
	Whole("a2", 16, "8.6", Product{"NVIDIA A2", "0x25B610DE"}),
	Whole("a10", 24, "8.6", Product{"NVIDIA A10", "0x223610DE"}),
	Whole("a10g", 24, "8.6", Product{"NVIDIA A10G", "0x223710DE"}),
	Whole("a16", 16, "8.6", Product{"NVIDIA A16", "0x25B610DE"}),
	Whole("a40", 48, "8.6", Product{"NVIDIA A40", "0x223510DE"}),
	Whole("rtx-a2000-6gb", 6, "8.6", Product{"NVIDIA RTX A2000", "0x253110DE"}),
	Whole("rtx-a2000-12gb", 12, "8.6", Product{"NVIDIA RTX A2000 12GB", "0x257110DE"}),
	Whole("rtx-a4000", 16, "8.6", Product{"NVIDIA RTX A4000", "0x24B010DE"}),
	Whole("rtx-a4500", 20, "8.6", Product{"NVIDIA RTX A4500", "0x223210DE"}),
	Whole("rtx-a5000", 24, "8.6", Product{"NVIDIA RTX A5000", "0x223110DE"}),
	Whole("rtx-a5500", 24, "8.6", Product{"NVIDIA RTX A5500", "0x223310DE"}),
	Whole("rtx-a6000", 48, "8.6", Product{"NVIDIA RTX A6000", "0x223010DE"}),
	Whole("rtx-3080-ti", 12, "8.6", Product{"NVIDIA GeForce RTX 3080 Ti", "0x220810DE"}),
	Whole("rtx-3090", 24, "8.6", Product{"NVIDIA GeForce RTX 3090", "0x220410DE"}),
	Whole("rtx-3090-ti", 24, "8.6", Product{"NVIDIA GeForce RTX 3090 Ti", "0x220310DE"}),
	// Ada
	Whole("l2", 24, "8.9", Product{"NVIDIA L2", "0x27B610DE"}),
	Whole("l4", 24, "8.9", Product{"NVIDIA L4", "0x27B810DE"}),
	Whole("l20", 48, "8.9", Product{"NVIDIA L20", "0x26BA10DE"}),
	Whole("l40", 48, "8.9", Product{"NVIDIA L40", "0x26B510DE"}),
	Whole("l40s", 48, "8.9", Product{"NVIDIA L40S", "0x26B910DE"}),
	Whole("rtx-2000-ada", 16, "8.9", Product{"NVIDIA RTX 2000 Ada Generation", "0x28B010DE"}),
	Whole("rtx-4000-ada", 20, "8.9", Product{"NVIDIA RTX 4000 Ada Generation", "0x27B210DE"}),
	Whole("rtx-4000-sff-ada", 20, "8.9", Product{"NVIDIA RTX 4000 SFF Ada Generation", "0x27B010DE"}),
	Whole("rtx-4500-ada", 24, "8.9", Product{"NVIDIA RTX 4500 Ada Generation", "0x27B110DE"}),
	Whole("rtx-5000-ada", 32, "8.9", Product{"NVIDIA RTX 5000 Ada Generation", "0x26B210DE"}),
	Whole("rtx-5880-ada", 48, "8.9", Product{"NVIDIA RTX 5880 Ada Generation", "0x26B310DE"}),
	Whole("rtx-6000-ada", 48, "8.9", Product{"NVIDIA RTX 6000 Ada Generation", "0x26B110DE"}),
	Whole("rtx-4080", 16, "8.9", Product{"NVIDIA GeForce RTX 4080", "0x270410DE"}),
	Whole("rtx-4090", 24, "8.9", Product{"NVIDIA GeForce RTX 4090", "0x268410DE"}),
	Whole("rtx-4090-d", 24, "8.9", Product{"NVIDIA GeForce RTX 4090 D", "0x268510DE"}),
	// Blackwell
	Whole("rtx-pro-2000", 16, "12.0", Product{"NVIDIA RTX PRO 2000 Blackwell", "0x2D3010DE"}),
	Whole("rtx-pro-4000", 24, "12.0", Product{"NVIDIA RTX PRO 4000 Blackwell", "0x2C3410DE"}),
	Whole("rtx-5080", 16, "12.0", Product{"NVIDIA GeForce RTX 5080", "0x2C0210DE"}),
	Whole("rtx-5090", 32, "12.0", Product{"NVIDIA GeForce RTX 5090", "0x2B8510DE"}),
	Whole("gb10", 128, "12.1", Product{"NVIDIA GB10", "0x2E1210DE"}),
}

// Whole returns a model that has no MIG profiles.
func Whole(id string, memoryGB int, capability string, products ...Product) *Model {
	return &Model{ID: id, MemoryGB: memoryGB, ComputeCapability: capability, Products: products}
}
