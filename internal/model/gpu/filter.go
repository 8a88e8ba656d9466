package gpu

import (
	"fmt"
	"strconv"
	"strings"
)

// Matches reports whether one of mig-parted's device filters names the board's device. A filter is a number in any of
// Go's bases. It may have a second after a colon, which is returned as subsystem, since no label shows a board's own.
// A filter that does not parse matches nothing.
func (p Product) Matches(filter string) (matches bool, subsystem string) {
	device, rest, hasSubsystem := strings.Cut(filter, ":")
	if p.DeviceFilter == "" || pciID(device) != p.DeviceFilter {
		return false, ""
	}
	if !hasSubsystem {
		return true, ""
	}
	subsystem = pciID(rest)
	return subsystem != "", subsystem
}

// pciID spells a number as Product.DeviceFilter is spelled, or returns "".
func pciID(text string) string {
	id, err := strconv.ParseUint(text, 0, 32)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("0x%08X", id)
}
