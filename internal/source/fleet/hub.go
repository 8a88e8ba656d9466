package fleet

import "gpufleet.dev/gpufleet/internal/text/values"

// HubEntries returns the content of each hub's file, by the hub's name. No layer is read.
func (r *Repo) HubEntries() (map[string]*values.Value, error) {
	entries := make(map[string]*values.Value, len(r.hubs))
	for _, name := range r.hubs {
		entry, err := r.read(r.files[name])
		if err != nil {
			return nil, err
		}
		entries[name] = entry
	}
	return entries, nil
}
