#!/bin/sh
# Finds Lua, its headers, LuaUnit, LAPACK and FFTW for the Makefile. On Debian and
# Ubuntu it unpacks what is missing into build/packages, which needs no root.
#
#   default                          prints an interpreter to use
#   name LUA                         prints its build folder's name
#   configure LUA BUILD [SANITIZE]   writes BUILD/config.mk and BUILD/lua; $SO is the
#                                    extension of a module
#   luaunit LUA BUILD                writes BUILD/luaunit.lua
#   numerics BUILD                   makes sure that BUILD/lua finds LAPACK and FFTW
set -eu
packages=$PWD/build/packages

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

quote() {
  printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

name_of() {
  "$1" -e 'io.write(jit and "luajit" or "lua" .. _VERSION:sub(5))' 2>/dev/null ||
    basename "$1"
}

apt_get() {
  apt-get -qq -o Dir::State::Lists="$packages/lists" \
    -o Dir::Cache="$packages/cache" -o Debug::NoLocking=1 \
    -o APT::Sandbox::User="$(id -un)" "$@"
}

# Unpacks these packages, and the libraries they need that are not installed.
fetch() {
  command -v apt-get >/dev/null && command -v dpkg-deb >/dev/null || return 1
  echo "fetching $* into build/packages" >&2
  rm -rf "$packages/debs"
  mkdir -p "$packages/lists/partial" "$packages/cache" "$packages/debs"
  apt_get update >&2 || return 1
  needs=$(apt_get -s install --no-install-recommends "$@" |
    awk '$1 == "Inst" && $2 ~ /^lib/ && $2 !~ /-(dev|bin)$/ { print $2 }')
  # shellcheck disable=SC2086 # a list of names
  (cd "$packages/debs" && apt_get download "$@" $needs >&2) || return 1
  for deb in "$packages"/debs/*.deb; do
    dpkg-deb -x "$deb" "$packages" || return 1
  done
}

# Whether these flags find the headers of the Lua called $name.
headers_fit() {
  case $name in
  luajit) test='#include <luajit.h>' ;;
  *) test="#if LUA_VERSION_NUM != 50${name#lua5.}
#error
#endif" ;;
  esac
  # shellcheck disable=SC2086 # a list of flags
  printf '#include <lua.h>\n%s\n' "$test" | ${CC:-cc} $1 -E - >/dev/null 2>&1
}

# Prints the flags for the headers under a prefix.
headers_under() {
  for dir in "$1/include/$name" "$1/include/$name"-* "$1/include"; do
    flags="-isystem $dir"
    for multiarch in "$1"/include/*-linux-*/"$name"-deb-multiarch.h; do
      [ ! -f "$multiarch" ] || flags="$flags -isystem ${multiarch%/*}"
    done
    [ -f "$dir/lua.h" ] && headers_fit "$flags" && echo "$flags" && return
  done
  return 1
}

find_headers() {
  for flags in "${LUA_INCDIR:+-I$LUA_INCDIR}" \
    "$(pkg-config --cflags "$name" 2>/dev/null || :)"; do
    [ -n "$flags" ] && headers_fit "$flags" && echo "$flags" && return
  done
  headers_under "${interpreter%/bin/*}" || headers_under /usr ||
    headers_under build/packages/usr
}

# Prints the flags that link a host with this Lua, if there are any.
find_library() {
  if [ "$SO" = dll ]; then # Windows keeps Lua's DLL beside its interpreter.
    for file in "${interpreter%/*}/lua5${version#5.}.dll" "${interpreter%/*}/lua$version.dll"; do
      [ -f "$file" ] && echo "$file" && return
    done
    return 0
  fi
  pkg-config --libs "$name" 2>/dev/null && return
  prefix=${interpreter%/bin/*}
  for dir in "$prefix/lib" "$prefix/lib64" "$prefix"/lib/*-linux-*; do
    for library in "$name" "$name-$version" lua; do
      for file in "$dir/lib$library.a" "$dir/lib$library.so"; do
        [ -f "$file" ] && echo "$file -Wl,-rpath,$dir" && return
      done
    done
  done
  return 0
}

find_interpreter() {
  command -v "$1" || command -v "$packages/usr/bin/$1"
}

configure() {
  name=$(name_of "$1")
  case $name in
  luajit) version=5.1 dev=libluajit-5.1-dev ;;
  lua5.1) version=5.1 dev=liblua5.1-0-dev ;;
  lua5.[2-5]) version=${name#lua} dev=lib$name-dev ;;
  *) fail "LUA=$1 does not run; name Lua 5.1 to 5.5 or LuaJIT" ;;
  esac
  advice="Install $name and $dev (Debian, Ubuntu), lua and lua-devel (Fedora) or
lua (Arch, conda-forge), or set LUA to an interpreter and LUA_INCDIR to its headers."
  interpreter=$(find_interpreter "$1") ||
    { fetch "$name" && interpreter=$(find_interpreter "$1"); } ||
    fail "Cannot find $1." "$advice"
  flags=$(find_headers) || { fetch "$dev" && flags=$(find_headers); } ||
    fail "Cannot find the headers of $name." "$advice"
  case $interpreter in /* | ?:*) ;; *) interpreter=$PWD/$interpreter ;; esac

  here=$(pwd -W 2>/dev/null || pwd) # In MSYS2, -W gives the path that Windows knows.

  mkdir -p "$2"
  {
    echo '#!/bin/sh'
    echo '# Runs Lua with this build of cudagrid.'
    echo "export LUA_CPATH=$(quote "$here/$2/?.$SO")\";\${LUA_CPATH:-;}\""
    # Libraries may be unpacked later, and Debian keeps BLAS and LAPACK in folders apart.
    echo "p=$(quote "$packages")"
    # shellcheck disable=SC2016 # the new script expands these
    echo 'for dir in "$p"/lib/*-linux-* "$p"/usr/lib/*-linux-* "$p"/usr/lib/*/blas "$p"/usr/lib/*/lapack; do
  [ ! -d "$dir" ] || export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done'
    loader=
    if [ "${3:-}" = thread ]; then # not LD_PRELOAD, as a shell crashes under TSan
      loader="$(ldd "$interpreter" | awk '/ld-linux/ { print $1 }') --preload"
      loader="$loader $(quote "$(${CC:-cc} -print-file-name=libtsan.so)") "
    elif [ -n "${3:-}" ]; then
      echo "export LD_PRELOAD=$(quote "$(${CC:-cc} -print-file-name=libasan.so)")"
      # CUDA maps memory into ASan's gap, and ASan misreads the thread-local
      # storage of libraries that are loaded late.
      echo 'export ASAN_OPTIONS=protect_shadow_gap=0:intercept_tls_get_addr=0'
    fi
    echo "exec $loader$(quote "$interpreter") \"\$@\""
  } >"$2/lua"
  chmod +x "$2/lua"
  printf 'LUA_VERSION := %s\nLUA_INTERPRETER := %s\nLUA_CFLAGS := %s\nLUA_LIBS ?= %s\n' \
    "$version" "$interpreter" "$flags" "$(find_library)" >"$2/config.mk"
}

# LuaUnit is one file for every Lua, so that of another version will do.
find_luaunit() {
  "$1/lua" -e 'for pattern in package.path:gmatch "[^;]+" do
    local path = pattern:gsub("?", "luaunit")
    if io.open(path) then io.write(path) os.exit(0) end
  end os.exit(1)' && return
  for file in /usr/share/lua/*/luaunit.lua \
    "$packages"/usr/share/lua/*/luaunit.lua; do
    [ -f "$file" ] && echo "$file" && return
  done
  return 1
}

# Prints the packages whose libraries BUILD/lua cannot load.
missing_numerics() {
  "$1/lua" -e 'for package_name, need in pairs {
    liblapack3 = { "liblapack.so.3", "dgetrf_" },
    ["libfftw3-double3"] = { "libfftw3.so.3", "fftw_execute" },
    ["libfftw3-single3"] = { "libfftw3f.so.3", "fftwf_execute" },
  } do
    if not package.loadlib(need[1], need[2]) then io.write(package_name, " ") end
  end'
}

case $1 in
default)
  for lua in lua5.4 lua lua5.5 lua5.3 luajit lua5.2 lua5.1; do
    command -v $lua >/dev/null && echo $lua && exit
  done
  echo lua5.4
  ;;
name) name_of "$2" ;;
configure) shift && configure "$@" ;;
luaunit)
  file=$(find_luaunit "$3") || { fetch lua-unit && file=$(find_luaunit "$3"); } ||
    fail "Cannot find LuaUnit. Install lua-unit (Debian, Ubuntu), or run" \
      "luarocks install luaunit."
  cp "$file" "$3/luaunit.lua"
  ;;
numerics)
  missing=$(missing_numerics "$2")
  # shellcheck disable=SC2086 # a list of names
  [ -z "$missing" ] || { fetch $missing && [ -z "$(missing_numerics "$2")" ]; } ||
    fail "Cannot find LAPACK or FFTW. Install $missing(Debian, Ubuntu), or lapack and fftw."
  ;;
esac
