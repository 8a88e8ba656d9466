package site

// The placeholders that render writes for a repository that the fleet does not set. No host
// under .invalid exists, so an Argo CD Application that names one cannot sync.
const (
	UnsetGitRepository   = "https://set-gpu-argocd-repository.invalid"
	UnsetChartRepository = "set-the-derived-chart-repository.invalid"
)
