#
#   ansible-playbook -i inventory.yaml playbook.yaml
#
# It never reboots a machine or reloads its driver. Unless asked with -e, it
# trusts no new repository, rewrites no config of the runtime and restarts nothing:
#
#   gpufleet_toolkit_repository=URL     add NVIDIA's repository of the toolkit, or a mirror of it:
#                                       https://nvidia.github.io/libnvidia-container
#   gpufleet_generate_cdi=true          write a CDI spec that is missing or stale
#   gpufleet_configure_containerd=true  add the NVIDIA runtime where it is missing
#   gpufleet_restart_containerd=true    restart containerd after that
#
# gpufleet_root is for a system that is mounted elsewhere than at /.
- name: Set up the GPU hosts as the fleet declares
  hosts: gpu_host
  become: true
  gather_facts: false
  vars:
    root: "{{ gpufleet_root | default('/') | regex_replace('/+$', '') }}"
    installs: "{{ gpufleet.source == 'apt-package' }}"
    # A host may list the headers itself, also under another name than Debian's and Ubuntu's.
    lists_headers: "{{ gpufleet.packages | select('search', '-headers-' ~ (kernel | regex_escape) ~ '$') | list | length > 0 }}"
    headers: "{{ [gpufleet.headers | default('linux-headers-' ~ kernel, true)] if installs and not lists_headers else [] }}"
    names: "{{ (gpufleet.packages | list + gpufleet.toolkit_packages | list + headers) | sort }}"
    pins: "{{ gpufleet.packages | dictsort | map('join', '=') | list }}"
    toolkit_pins: "{{ gpufleet.toolkit_packages | dictsort | map('join', '=') | list }}"
    wanted: "{{ (pins + toolkit_pins + headers | map('regex_replace', '$', '=*') | list) | map('regex_escape') | join('|') | regex_replace('.[*]', '.*') }}"
    missing: "{{ names | difference(installed | select('match', '(' ~ wanted ~ ')$') | map('regex_replace', '=.*', '') | list) }}"
    # Each line is "<wanted> <state> <name>=<version>".
    query: [dpkg-query, "--admindir={{ root }}/var/lib/dpkg", --show, '--showformat=${db:Status-Want} ${db:Status-Status} ${Package}=${Version}\n']
    installed: "{{ packages.stdout | regex_findall('(?m)^[a-z]+ installed (.+)$') }}"
    held: "{{ packages.stdout | regex_findall('(?m)^hold installed ([^=]+)=') }}"
    # grep begins each line with the name of its file.
    kernel: "{{ running.stdout | regex_findall('(?m)/osrelease:(.+)$') | first | default('') }}"
    loaded: "{{ running.stdout | regex_findall('(?m)/version:(.+)$') | first | default('') }}"
    # /var/run is a link to /run, which would lead out of a mounted system.
    cdi_spec: "{{ root }}{{ gpufleet.cdi_spec | regex_replace('^/var/run/', '/run/') }}"
  tasks:
    - name: Refuse a driver that is built on the host
      ansible.builtin.assert:
        that: gpufleet.source != 'local-build'
        fail_msg: >-
          The driver of pool {{ gpufleet.pool }} is a local-build, which this playbook can neither pin nor verify.
          Package it, or leave these hosts out with --limit.
        quiet: true

    - name: Read the running kernel and driver
      ansible.builtin.command:
        argv: [grep, -sH, ., "{{ root }}/proc/sys/kernel/osrelease", "{{ root }}/sys/module/nvidia/version"]
      register: running
      changed_when: false
      failed_when: false
      check_mode: false

    - name: Verify the kernel
      ansible.builtin.assert:
        # The headers of one flavor build no module for another.
        that: kernel is match((gpufleet.kernel | regex_escape) ~ ('$' if gpufleet.headers else '($|[.+~-])'))
        fail_msg: The fleet declares the kernel {{ gpufleet.kernel }}, and {{ kernel | default('none', true) }} runs.
        quiet: true
      when: gpufleet.kernel != ''

    - name: Refuse to install for an unknown kernel
      ansible.builtin.assert:
        that: kernel != ''
        fail_msg: "{{ root }}/proc/sys/kernel/osrelease cannot be read, and the kernel's headers go by its release."
        quiet: true
      when: installs

    - name: Read the packages
      ansible.builtin.command:
        argv: "{{ query + names }}"
      register: packages
      changed_when: false
      failed_when: packages.rc > 1 and names | length > 0
      check_mode: false

    - name: Install what is missing
      when: installs and missing | length > 0
      vars:
        apt: "{{ ['apt-get'] + (elsewhere if root else []) }}"
        elsewhere:
          - --option=Dir={{ root }}
          - --option=Dir::State::status={{ root }}/var/lib/dpkg/status
          - --option=DPkg::Options::=--root={{ root }}
          - --option=DPkg::Options::=--log={{ root }}/var/log/dpkg.log
        install: [install, --yes, --no-remove, --no-install-recommends, --allow-downgrades, --allow-change-held-packages, -o, "DPkg::Options::=--force-confold"]
        lacks_toolkit: "{{ missing | select('search', 'nvidia-container') | list | length > 0 }}"
        # A version that ends in * is asked for only where it is missing, since apt would move to the newest that matches.
        requests: "{{ (headers if headers | intersect(missing) else []) + pins + (toolkit_pins if lacks_toolkit else []) }}"
        repository: "{{ gpufleet_toolkit_repository | default('') | regex_replace('/+$', '') }}"
      environment:
        DEBIAN_FRONTEND: noninteractive
        NEEDRESTART_SUSPEND: "1"
      block:
        # apt refuses a repository that two sources sign with different keys.
        - name: Look for the toolkit's repository
          ansible.builtin.command:
            argv: [grep, -qsrP, "^[^#]*{{ repository | regex_escape }}/stable/", "{{ root }}/etc/apt/sources.list", "{{ root }}/etc/apt/sources.list.d"]
          register: sources
          changed_when: false
          failed_when: false
          check_mode: false
          when: repository != '' and lacks_toolkit

        - name: Add the toolkit's repository
          ansible.builtin.copy:
            dest: "{{ root }}/etc/apt/sources.list.d/gpufleet-toolkit.sources"
            mode: "0644"
            content: |
              # Written by gpufleet's playbook.
              Types: deb
              URIs: {{ repository }}/stable/deb/$(ARCH)
              Suites: /
              Signed-By:
              {% for line in key %}
               {{ line | default('.', true) }}
              {% endfor %}
          vars:
            key: "{{ lookup('ansible.builtin.url', repository ~ '/gpgkey', wantlist=true) }}"
          when: sources.rc | default(0) != 0

        # A source that cannot be reached matters only if the next task lacks a package.
        - name: Refresh apt's lists
          ansible.builtin.command:
            argv: "{{ apt + ['update'] }}"
          register: refresh
          changed_when: false
          failed_when: false

        - name: Ask apt for every package before any is installed
          ansible.builtin.command:
            argv: "{{ apt + install + ['--simulate'] + requests }}"
          register: trial
          changed_when: false
          failed_when: false

        - name: Refuse packages that apt cannot install
          ansible.builtin.assert:
            that: trial.rc | default(0) == 0
            fail_msg: >-
              apt cannot install {{ requests | join(' ') }}, and no package was changed.
              {{ (refresh.stderr_lines + trial.stderr_lines + trial.stdout_lines | select('search', 'Depends:|Breaks:|Conflicts:') | list) | join(' ') }}
              {% if 'nvidia-container' in trial.stderr and repository == '' %}
              To add NVIDIA's repository of the toolkit, pass -e gpufleet_toolkit_repository=https://nvidia.github.io/libnvidia-container.
              {% endif %}
            quiet: true

        # dkms only recommends the headers, and without them builds no module and reports no error.
        - name: Install the kernel's headers
          ansible.builtin.command:
            argv: "{{ apt + install + first }}"
          vars:
            first: "{{ requests | select('search', '^[^=]*-headers-') | list }}"
          changed_when: true
          when: missing | select('search', '-headers-') | list | length > 0

        - name: Install the pinned versions
          ansible.builtin.command:
            argv: "{{ apt + install + requests }}"
          register: installation
          changed_when: true

    - name: Verify the versions of packages that are never installed here
      ansible.builtin.assert:
        that: pins | difference(installed) | length == 0
        fail_msg: The fleet pins {{ pins | difference(installed) | join(', ') }}, and the host has {{ installed | join(', ') | default('none of them', true) }}.
        quiet: true
      when: not installs

    - name: Find the module that the running kernel loads
      ansible.builtin.command:
        argv: [grep, -oP, '^([^:]*/)?nvidia(-current|-tesla(-\d+)?)?(-open)?\.ko(\.\w+)?(?=:)', "{{ root }}/lib/modules/{{ kernel }}/modules.dep"]
      register: module
      changed_when: false
      failed_when: false
      check_mode: false
      when: installs or gpufleet.source == 'preinstalled-package'

    - name: Verify the preinstalled module
      when: gpufleet.source == 'preinstalled-package'
      vars:
        path: "/lib/modules/{{ kernel }}/{{ module.stdout_lines | first | default('') }}"
      block:
        - name: List the files of the pinned packages
          ansible.builtin.command:
            argv: "{{ query[:2] + ['--listfiles'] + names }}"
          register: files
          changed_when: false
          check_mode: false
          when: names | length > 0

        - name: Verify the module's kernel release
          ansible.builtin.assert:
            that: module.rc == 0
            fail_msg: The running kernel {{ kernel }} has no NVIDIA module.
            quiet: true

        - name: Verify the module's path
          ansible.builtin.assert:
            that: path in files.stdout_lines or '/usr' ~ path in files.stdout_lines
            fail_msg: The kernel loads {{ path }}, which is in none of the pinned packages.
            quiet: true
          when: names | length > 0

    - name: Hold the packages
      ansible.builtin.command:
        argv: [dpkg, "--root={{ root }}/", "--log={{ root }}/var/log/dpkg.log", --set-selections]
        stdin: |
          {% for name in names %}
          {{ name }} hold
          {% endfor %}
      changed_when: true
      when: names | difference(held) | length > 0 or installation is changed

    - name: Keep the packages out of unattended upgrades
      ansible.builtin.copy:
        dest: "{{ root }}/etc/apt/apt.conf.d/51gpufleet"
        mode: "0644"
        content: |
          // Written by gpufleet's playbook.
          Unattended-Upgrade::Package-Blacklist {
          {% for name in names %}
            "{{ name | replace('.', '[.]') | replace('+', '[+]') }}$";
          {% endfor %}
          };
      when: names | length > 0

    - name: Verify that a module was built
      ansible.builtin.assert:
        that: module.rc == 0
        fail_msg: >-
          The driver's packages are installed, and the kernel {{ kernel }} has no NVIDIA module, so a reboot would not help.
          See dkms status, or list the package that has the module under driver.packages.
        quiet: true
      when: installs and loaded == '' and not ansible_check_mode

    - name: Read the container toolkit
      ansible.builtin.command:
        argv: "{{ query + ['nvidia-container-toolkit-base', 'nvidia-container-toolkit'] }}"
      register: toolkits
      changed_when: false
      failed_when: toolkits.rc > 1
      check_mode: false
      when: gpufleet.toolkit != ''

    - name: Verify the container toolkit
      ansible.builtin.assert:
        that: toolkit | select('match', (gpufleet.toolkit | regex_escape) ~ '($|[.+~-])') | list | length > 0
        fail_msg: The fleet declares the toolkit {{ gpufleet.toolkit }}, and the host has {{ toolkit | first | default('none') }}.
        quiet: true
      vars:
        toolkit: "{{ toolkits.stdout | regex_findall(' installed [^=]+=(?:[0-9]+:)?(.+)') }}"
      when: gpufleet.toolkit != ''

    - name: Verify containerd's NVIDIA runtime
      when: gpufleet.containerd != ''
      block:
        - name: Look for the runtime in containerd's config
          ansible.builtin.command:
            argv:
              - grep
              - -qsrE
              - --include=*.toml
              - '^\s*\[.*\.runtimes\..?nvidia'
              - "{{ root }}/etc/containerd"
              - "{{ root }}/var/lib/rancher/k3s/agent/etc/containerd"
              - "{{ root }}/var/lib/rancher/rke2/agent/etc/containerd"
          register: runtime
          changed_when: false
          failed_when: false
          check_mode: false

        - name: Refuse a containerd without the runtime
          ansible.builtin.assert:
            that: runtime.rc == 0 or gpufleet_configure_containerd | default(false) | bool
            fail_msg: containerd has no NVIDIA runtime. To add it, pass -e gpufleet_configure_containerd=true.
            quiet: true

        # From 1.18 on, nvidia-ctk also writes a drop-in file, by default on the running machine.
        - name: Read the flags of nvidia-ctk
          ansible.builtin.command:
            argv: ["{{ root }}/usr/bin/nvidia-ctk", runtime, configure, --help]
          register: usage
          changed_when: false
          check_mode: false
          when: runtime.rc != 0 and root != ''

        - name: Add the runtime
          ansible.builtin.command:
            argv: "{{ configure + (drop_in if '--drop-in-config' in usage.stdout | default('') else []) }}"
          vars:
            configure: ["{{ root }}/usr/bin/nvidia-ctk", runtime, configure, --runtime=containerd, "--config={{ root }}/etc/containerd/config.toml"]
            drop_in: ["--drop-in-config={{ root }}/etc/containerd/conf.d/99-nvidia.toml"]
          changed_when: true
          when: runtime.rc != 0

        - name: Import the drop-in file by the path that it has on the mounted system
          ansible.builtin.replace:
            path: "{{ root }}/etc/containerd/config.toml"
            regexp: "{{ root | regex_escape }}(?=/etc/containerd/conf[.]d/)"
            replace: ""
          when: "'--drop-in-config' in usage.stdout | default('')"

        - name: Restart containerd
          ansible.builtin.systemd:
            name: containerd
            state: restarted
          when: runtime.rc != 0 and not root and gpufleet_restart_containerd | default(false) | bool

    # These come last, so that the one reboot of a new driver also gives containerd its runtime.
    - name: Verify the loaded driver
      ansible.builtin.assert:
        that: loaded != '' and (gpufleet.driver == '' or loaded is match((gpufleet.driver | regex_escape) ~ '($|[.])'))
        fail_msg: >-
          The loaded driver is {{ loaded | default('none', true) }}, and the fleet declares {{ gpufleet.driver | default('one', true) }}.
          Drain the node, reboot it, and run the playbook again.
        quiet: true

    - name: Verify the CDI spec
      when: gpufleet.cdi_spec != ''
      block:
        - name: Look for the loaded driver in the CDI spec
          ansible.builtin.command:
            argv: [grep, -qF, "libcuda.so.{{ loaded }}", "{{ cdi_spec }}"]
          register: cdi
          changed_when: false
          failed_when: false
          check_mode: false

        - name: Refuse a CDI spec that is missing or stale
          ansible.builtin.assert:
            that: cdi.rc == 0 or gpufleet_generate_cdi | default(false) | bool
            fail_msg: "{{ gpufleet.cdi_spec }} is missing, or is not of driver {{ loaded }}. To write it, pass -e gpufleet_generate_cdi=true."
            quiet: true

        - name: Write the CDI spec
          ansible.builtin.command:
            argv: ["{{ root }}/usr/bin/nvidia-ctk", cdi, generate, "--output={{ cdi_spec }}"]
          changed_when: true
          when: cdi.rc != 0
