package accept

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// DefaultImage is NVIDIA's vectorAdd sample, pinned to the digest that third parties record for its index of amd64 and
// arm64. docs/security.md says what is known about it.
const DefaultImage = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0@sha256:7c7540bdf1f942d4fb6db97069fd6c289471b54ac29e3c7fcdf914cf77af7d41"

// Images are the user's own images, by architecture. The one under "" is used for every other architecture.
type Images map[string]string

var pinnedImage = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]*@sha256:[0-9a-f]{64}$`)

// ParseImages reads arguments of the form IMAGE or ARCH=IMAGE.
func ParseImages(args []string) (Images, error) {
	images := Images{}
	for _, arg := range args {
		arch, image, hasArch := strings.Cut(arg, "=")
		if !hasArch {
			arch = ""
			image = arg
		}
		switch {
		case hasArch && !slices.Contains(architectures, arch):
			return nil, fmt.Errorf("%q is not an architecture as nodes name them: %s", arch, strings.Join(architectures, ", "))
		case !pinnedImage.MatchString(image):
			return nil, fmt.Errorf("%q is not pinned by digest; write it as NAME@sha256:DIGEST", image)
		case images[arch] != "":
			return nil, fmt.Errorf("two images are given for %s", cmp.Or(arch, "every architecture"))
		}
		images[arch] = image
	}
	return images, nil
}

// architectures are the values of kubernetes.io/arch for which there is a kubelet.
var architectures = []string{"amd64", "arm64", "ppc64le", "s390x"}

// For returns the image for nodes of an architecture.
func (i Images) For(arch string) (string, error) {
	switch image := cmp.Or(i[arch], i[""]); {
	case image != "":
		return image, nil
	case arch == "amd64" || arch == "arm64":
		return DefaultImage, nil
	}
	return "", fmt.Errorf("the default image is not built for %s; give one with --image %[1]s=NAME@sha256:DIGEST", arch)
}

// sameDigest reports whether two references pin the same content. Admission may rewrite one to a registry mirror.
func sameDigest(a, b string) bool {
	_, first, _ := strings.Cut(a, "@")
	_, second, _ := strings.Cut(b, "@")
	return first == second
}
