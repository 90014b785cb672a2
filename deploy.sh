#!/usr/bin/env bash
# Installs or upgrades crackgauge on a vehicle's computer. docs/jetson.md describes the result.
set -euo pipefail
umask 022

print_usage() {
    cat <<'TEXT'
Usage: sudo ./deploy.sh [OPTIONS]         on the Jetson
       ./deploy.sh [OPTIONS] USER@HOST    from another computer, over SSH

  --dry-run      Print the steps and change nothing.
  --roll-back    Restore the version before the last upgrade.
  --python PATH  The Python that has JetPack's TensorRT (default /usr/bin/python3).
  --root DIR     Install under DIR without changing the running system.

The store and the files in /etc/crackgauge are never changed. A version that fails
its health check is removed, and the previous version remains active.
TEXT
}

log_message() { printf '%s\n' "$*" >&2; }
exit_with_error() {
    log_message "deploy.sh: $*"
    exit 2
}

# Every command that changes the system goes through run_step, so that --dry-run prints exactly the real steps.
run_step() {
    local description="${1//_/ } ${*:2}"
    if $dry_run; then
        printf 'would: %s\n' "$description"
    else
        log_message "==> $description"
        "$@"
    fi
}

# $SYSTEMCTL names the service manager of a system under --root, if it has one.
has_service_manager() { [[ -z $root || -n ${SYSTEMCTL:-} ]]; }
run_systemctl() { command "${SYSTEMCTL:-systemctl}" "$@"; }
is_jetson() { [[ -e $root/etc/nv_tegra_release ]]; }
run_system_python() { (cd / && "$python" -s -c "$1" 2>/dev/null); }
uses_tensorrt() { is_jetson || run_system_python 'import tensorrt'; }

# Lists the source files of a release. Other files in the checkout, such as a store, are excluded.
list_source() (
    cd "$source"
    read -ra packages < <(grep -m1 '^packages = ' pyproject.toml | cut -d= -f2 | tr -d '[]",\r')
    find deploy.sh pyproject.toml README.md systemd "${packages[@]}" \
        -name __pycache__ -prune -o -type f ! -name '.*' -print | LC_ALL=C sort
)
pack_source() { list_source | COPYFILE_DISABLE=1 tar -C "$source" -cf - -T -; }

deploy_over_ssh() {
    local remote_directory remote_arguments=
    # shellcheck disable=SC2016 # the remote shell expands these variables
    remote_directory=$(pack_source | ssh "$host" 'd=$(mktemp -d) && tar -xf - -C "$d" && echo && echo "$d"' | tail -n1)
    ((${#forwarded_options[@]} == 0)) || remote_arguments=$(printf ' %q' "${forwarded_options[@]}")
    local sudo=sudo
    if $dry_run || [[ $host == root@* ]]; then sudo=; fi
    remote_directory=$(printf %q "$remote_directory")
    ssh -t "$host" \
        "$sudo bash $remote_directory/deploy.sh$remote_arguments; status=\$?; rm -rf $remote_directory; exit \$status"
}

install_system_packages() {
    local name missing=() required=(python3-venv python3-pip python3-dev python3-gi build-essential)
    required+=(gir1.2-aravis-0.8 aravis-tools-cli)
    if is_jetson && ! { [[ -x /usr/local/cuda/bin/nvcc ]] && run_system_python 'import tensorrt'; }; then
        required+=(nvidia-jetpack)
    fi
    for name in "${required[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    run_step apt-get update
    run_step env DEBIAN_FRONTEND=noninteractive apt-get install -y "${missing[@]}"
}

# pip's OpenCV would shadow JetPack's, the only build with GStreamer. Register JetPack's build as installed,
# and constrain NumPy to the major version that it was compiled against.
pin_system_opencv() {
    local versions opencv numpy dist_info
    : >"$release/constraints.txt"
    versions=$(run_system_python 'import cv2, numpy
assert tuple(map(int, cv2.__version__.split(".")[:2])) >= (4, 8)
print(cv2.__version__.split("-")[0], numpy.__version__.split(".")[0])') || return 0
    read -r opencv numpy <<<"$versions"
    dist_info=$(echo "$release"/lib/python3*/site-packages)/opencv_python_headless-$opencv.dist-info
    mkdir "$dist_info"
    printf 'Metadata-Version: 2.1\nName: opencv-python-headless\nVersion: %s\n' "$opencv" >"$dist_info/METADATA"
    printf 'opencv-python-headless==%s\nnumpy==%s.*\n' "$opencv" "$numpy" >"$release/constraints.txt"
}

install_python_packages() {
    TMPDIR=$release/tmp "$release/bin/python" -s -m pip install >&2 \
        --cache-dir "$opt/cache/pip" --disable-pip-version-check --prefer-binary "$@"
}

build_release() {
    local extra=
    if uses_tensorrt; then extra='[jetson]'; fi
    rm -rf "$release"
    mkdir -p "$release/source" "$release/tmp"
    pack_source | tar -C "$release/source" --no-same-owner --no-same-permissions -xf -
    chmod -R a+rX "$release/source"
    "$python" -m venv --system-site-packages --without-pip "$release"
    pin_system_opencv
    # JetPack 6's pip 22.0 leaks the system's NumPy 1.21 into isolated builds, and such a pycuda fails under NumPy 2.
    # Earlier versions of this script cached that wheel in pip-cache.
    rm -rf "$opt/pip-cache"
    install_python_packages 'pip>=23'
    # pycuda is compiled here and locates CUDA through nvcc on PATH.
    # The eager upgrade strategy prevents outdated system packages from satisfying the dependencies.
    PATH=/usr/local/cuda/bin:$PATH install_python_packages --upgrade --upgrade-strategy eager \
        --constraint "$release/constraints.txt" "$release/source$extra"
    rm -rf "$release/tmp"
    sync -f "$release"
    touch "$release/complete"
}

create_user_and_directories() {
    mkdir -p "$root/etc"
    systemd-sysusers ${root:+"--root=$root"} - <"$release/source/systemd/sysusers.conf"
    systemd-tmpfiles ${root:+"--root=$root"} --create - <"$release/source/systemd/tmpfiles.conf"
    if [[ -z $root && ${SUDO_USER:-root} != root ]]; then # The technician needs device access to calibrate.
        usermod -aG crackgauge,dialout,gpio,plugdev,render,video "$SUDO_USER"
    fi
}

install_default_configuration() {
    local name mode
    for name in crackgauge.yaml:664 sync.env:600; do
        IFS=: read -r name mode <<<"$name"
        if [[ ! -e $etc/$name && ! -L $etc/$name ]]; then
            created_files+=("$etc/$name")
            install_file "$mode" "$release/source/systemd/$name" "$etc/$name"
        fi
    done
}

# install_file MODE SOURCE TARGET: an atomic, durable copy. An identical TARGET is not rewritten.
install_file() {
    cmp -s "$2" "$3" && return 0
    install -D -m "$1" "$2" "$3.new"
    sync "$3.new"
    mv -fT "$3.new" "$3"
}

# update_symlink NAME RELEASE: atomically points $opt/NAME at RELEASE.
update_symlink() {
    ln -sfn "releases/${2##*/}" "$opt/$1.new"
    mv -fT "$opt/$1.new" "$opt/$1"
    sync "$opt"
}

run_as_service_user() {
    local user_prefix=(runuser -u crackgauge --)
    [[ -z $root ]] || user_prefix=()
    # The timeout turns a hang into a failure. Building the TensorRT engines takes minutes.
    (cd / && umask 002 && "${user_prefix[@]}" env XDG_CACHE_HOME="$root/var/cache" \
        NUMBA_CACHE_DIR="$root/var/cache/crackgauge/numba" \
        timeout --foreground 45m "$release/bin/crackgauge" "$@")
}

check_health() {
    if uses_tensorrt; then run_as_service_user engines build; fi
    run_as_service_user doctor --self-test --config "$etc/crackgauge.yaml"
}

# Prints one line per system file of release $1: mode, file name in systemd/, and target path.
list_system_files() {
    local file
    for file in "$1"/source/systemd/*; do
        case $file in
        *.service | *.timer) echo "644 ${file##*/} etc/systemd/system/${file##*/}" ;;
        *.rules) echo "644 ${file##*/} etc/udev/rules.d/${file##*/}" ;;
        */sysctl.conf) echo "644 sysctl.conf etc/sysctl.d/60-crackgauge.conf" ;;
        */tmpfiles.conf) echo "644 tmpfiles.conf etc/tmpfiles.d/crackgauge.conf" ;;
        */launcher.sh) echo "755 launcher.sh usr/local/bin/crackgauge" ;;
        esac
    done
}

# activate_release NEW_RELEASE OLD_RELEASE: replaces the program, the systemd units and the udev rules.
activate_release() {
    local mode name target
    while read -r mode name target; do
        [[ -e $1/source/systemd/$name ]] || rm -f "$root/$target"
    done < <(list_system_files "$2")
    while read -r mode name target; do
        install_file "$mode" "$1/source/systemd/$name" "$root/$target"
    done < <(list_system_files "$1")
    update_symlink current "$1"
    if has_service_manager; then run_systemctl daemon-reload; fi
    if [[ -z $root ]]; then
        sysctl --quiet --load /etc/sysctl.d/60-crackgauge.conf
        udevadm control --reload
        udevadm trigger --subsystem-match={gpio,pps,pwm,tty,usb}
    fi
}

# A failure of the preview never fails a deployment.
control_preview() {
    run_systemctl "$1" crackgauge-preview.service || log_message "See: journalctl -u crackgauge-preview"
}

enable_preview() {
    systemctl ${root:+"--root=$root"} --quiet enable crackgauge-preview.service
    touch "$opt/preview-enabled"
    if has_service_manager; then control_preview start; fi
}

# The preview must run the daemon's version.
restart_preview() {
    local action=try-restart
    [[ -e $release/source/systemd/crackgauge-preview.service ]] || action=stop # After a rollback to 0.1.0.
    control_preview "$action"
}

enable_units() {
    systemctl ${root:+"--root=$root"} --quiet enable crackgauge.service crackgauge-sync.timer
    if has_service_manager; then run_systemctl start crackgauge-sync.timer; fi
    touch "$opt/enabled"
}

# `systemctl restart` returns at READY=1. A changed InvocationID afterwards means that the daemon crashed and restarted.
restart_daemon() {
    local invocation_id
    run_systemctl restart crackgauge.service
    invocation_id=$(run_systemctl show --property InvocationID crackgauge.service)
    sleep "${STARTUP_CHECK_S:-15}"
    run_systemctl is-active --quiet crackgauge.service
    [[ $(run_systemctl show --property InvocationID crackgauge.service) == "$invocation_id" ]]
}

remove_old_releases() {
    local directory
    for directory in "$opt"/releases/*; do
        [[ $directory -ef $opt/current || $directory -ef $opt/previous ]] || rm -rf "$directory"
    done
}

revert_deployment() {
    trap '' HUP INT TERM PIPE
    set +e
    if [[ -n $old_release && $old_release != "$release" ]] && $switched; then
        activate_release "$old_release" "$release"
        if $was_running; then
            run_systemctl reset-failed crackgauge.service
            run_systemctl restart crackgauge.service ||
                log_message "crackgauge.service failed to restart. See: journalctl -u crackgauge"
        fi
    fi
    if ! $switched; then rm -f "${created_files[@]}"; fi
    remove_old_releases
    log_message "deploy.sh: failed. ${old_release:+${old_release##*/} is still the active version.}"
    exit 1
}

deploy() {
    old_release='' switched=false was_running=false created_files=() # Global: the EXIT trap reads them.
    if ! $dry_run; then
        ((EUID == 0)) || exit_with_error "root privileges are required; run it with sudo, or pass USER@HOST"
        mkdir -p "$opt"
        exec 9<"$opt"
        flock --nonblock 9 || exit_with_error "another deploy.sh is running"
    fi
    [[ ! -e $opt/current ]] || old_release=$(readlink -f "$opt/current")
    if has_service_manager && run_systemctl is-active --quiet crackgauge.service; then was_running=true; fi

    if $roll_back; then
        [[ -e $opt/previous ]] || exit_with_error "there is no earlier version for --roll-back to restore"
        release=$(readlink -f "$opt/previous")
    else
        run_system_python 'import sys; assert sys.version_info >= (3, 10)' ||
            exit_with_error "$python is not Python 3.10 or later; a Jetson needs JetPack 6.1 or later"
        digest=$({ "$python" -V && cd "$source" && list_source | xargs -d '\n' sha256sum; } | sha256sum)
        release=$opt/releases/$(sed -n 's/^version = "\(.*\)".*/\1/p' "$source/pyproject.toml")-${digest:0:10}
        [[ -n $root ]] || install_system_packages
    fi

    if ! $dry_run; then
        trap revert_deployment EXIT
        trap 'exit 1' HUP INT TERM PIPE
    fi
    log_message "Version ${release##*/}${old_release:+, replacing ${old_release##*/}}"
    [[ -e $release/complete ]] || run_step build_release
    run_step create_user_and_directories
    run_step install_default_configuration
    run_step check_health # Before activation, so that a faulty version never runs a survey.
    switched=true
    run_step activate_release "$release" "${old_release:-$release}"
    [[ -e $opt/enabled ]] || run_step enable_units # Only once, so that a disabled unit stays disabled.
    if [[ -n $old_release && $old_release != "$release" ]]; then
        if $was_running; then run_step restart_daemon; fi
        run_step update_symlink previous "$old_release"
    fi
    trap - EXIT
    if [[ -n $old_release && $old_release != "$release" ]] && has_service_manager; then run_step restart_preview; fi
    if [[ ! -e $opt/preview-enabled ]] && ! $roll_back; then run_step enable_preview; fi
    run_step remove_old_releases
    $dry_run || echo "crackgauge ${release##*/} is installed."
    $dry_run || [[ -n $old_release ]] || cat <<'TEXT'
Next: log in again, edit /etc/crackgauge/crackgauge.yaml, calibrate, and run `crackgauge doctor`.
The survey starts at every boot from now on, or with: sudo systemctl start crackgauge
TEXT
}

dry_run=false roll_back=false python=/usr/bin/python3 root='' host='' forwarded_options=()
while (($#)); do
    case $1 in
    -h | --help) print_usage && exit ;;
    --dry-run) dry_run=true forwarded_options+=("$1") ;;
    --roll-back) roll_back=true forwarded_options+=("$1") ;;
    --python | --root)
        [[ -n ${2:-} ]] || exit_with_error "$1 requires a value"
        if [[ $1 == --root ]]; then root=$2; else python=$2; fi
        forwarded_options+=("$1" "$2")
        shift
        ;;
    -*) exit_with_error "unknown option $1; see --help" ;;
    *)
        [[ -z $host && -n $1 ]] || exit_with_error "expected at most one USER@HOST"
        host=$1
        ;;
    esac
    shift
done

source=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
if [[ -n $host ]]; then
    deploy_over_ssh
else
    [[ -z $root ]] || root=$(realpath -m "$root")
    [[ $python != */* ]] || python=$(realpath -ms "$python")
    root=${root%/} opt=${root%/}/opt/crackgauge etc=${root%/}/etc/crackgauge
    deploy
fi
