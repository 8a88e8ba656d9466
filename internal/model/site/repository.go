package site

// What a render names in place of a repository that the fleet does not set. No
// host under .invalid exists, so such an Application cannot sync.
const (
	UnsetGitRepository   = "https://set-gpu-argocd-repository.invalid"
	UnsetChartRepository = "set-the-derived-chart-repository.invalid"
)
