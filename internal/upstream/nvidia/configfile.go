package nvidia

import "strings"

// ManagedConfigFile is where the config manager puts the plugin config that a node selects.
const ManagedConfigFile = "/config/config.yaml"

// NamesConfigFile reports whether an argument of the plugin's container, which may be a shell script, gives the plugin a config file.
func NamesConfigFile(argument string) bool {
	return strings.Contains(argument, "-config-file") || strings.Contains(argument, "CONFIG_FILE=")
}
