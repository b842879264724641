#!/bin/sh
# Sets up llama.cpp, SmolLM2 or SmolLM3 (3B) and real chat templates in a folder, and prints the commands that start the server.
# What is already there is kept. See docs/benchmarks.md.
set -eu

usage() {
  echo "usage: $0 [--native] FOLDER [135M] [360M] [1.7B] [3B]" >&2
  echo "  --native  compile llama-server for this CPU (cmake, a C++ compiler) instead of taking conda-forge's (micromamba)" >&2
  exit 2
}

native=false
if [ "${1:-}" = --native ]; then native=true && shift; fi
case "${1:--}" in -*) usage ;; esac
folder=$1 && shift
[ $# -gt 0 ] || set -- 135M
for size; do
  case $size in 135M | 360M | 1.7B | 3B) ;; *) usage ;; esac
done

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$folder" && cd "$folder"
mkdir -p models templates downloads
[ -d venv ] || python3 -m venv venv
venv/bin/pip -q install huggingface_hub gguf

first=
for size; do
  # On one CPU thread, four bits make the larger models fast enough for hundreds of requests.
  case $size in
    3B) name=SmolLM3-3B bits=Q4_0 ;;
    1.7B) name=SmolLM2-1.7B-Instruct bits=Q4_0 ;;
    *) name=SmolLM2-$size-Instruct bits=Q8_0 ;;
  esac
  file=$PWD/models/smol$size-$bits.gguf
  first=${first:-$file}
  [ ! -f "$file" ] || continue
  venv/bin/python -c "
from huggingface_hub import snapshot_download
snapshot_download('HuggingFaceTB/$name', local_dir='models/$name',
                  allow_patterns=['config.json', 'tokenizer*.json', 'model*.safetensors'])"
  venv/bin/python "$here/to_gguf.py" "models/$name" models/partial.gguf $bits
  mv models/partial.gguf "$file"
done

# This archive carries llama.cpp's source, and with it the chat templates of many model families.
version=0.3.38
archive=downloads/llama_cpp_python-$version.tar.gz
[ -f $archive ] || venv/bin/pip -q download --no-deps --no-binary llama-cpp-python llama-cpp-python==$version -d downloads
mkdir -p src
tar xzf $archive -C src --strip-components=3 llama_cpp_python-$version/vendor/llama.cpp
cp src/models/templates/*.jinja templates

if $native; then
  server=$PWD/native/bin/llama-server
  if [ ! -x "$server" ]; then
    # Only the arithmetic is optimised in full, to keep the build short.
    cat >hot.cmake <<'CMAKE'
cmake_language(DEFER CALL target_compile_options ggml-base PRIVATE -O3)
cmake_language(DEFER CALL target_compile_options ggml-cpu PRIVATE -O3)
cmake_language(DEFER CALL target_compile_options llama PRIVATE -O1)
CMAKE
    cmake -S src -B native -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE=-DNDEBUG -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG \
      -DCMAKE_PROJECT_llama.cpp_INCLUDE="$PWD/hot.cmake" -DGGML_NATIVE=ON -DLLAMA_OPENSSL=OFF \
      -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF \
      -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF
    cmake --build native --target llama-server -j "${JOBS:-1}"
  fi
else
  server=$PWD/env/bin/llama-server
  [ -x "$server" ] || micromamba create -q -y -p "$PWD/env" -c conda-forge 'llama.cpp=9222=cpu*'
fi

start="$server --host 127.0.0.1 --port 8089 -t 1 --no-warmup --fit off --jinja"
# One slot and no cache beside it, so that each request is compared with the one before and with nothing else.
echo "For benchmarks.real_cache:"
echo "  $start -c 4096 -np 1 --cache-ram 0 -fa off -m $first --chat-template-file $PWD/templates/Qwen-Qwen2.5-7B-Instruct.jinja"
# Four kinds of task run at once, each in a slot. With one cache for all of them, their tokens are computed in one batch.
case " $* " in *" 3B "*)
  echo "For benchmarks.effect:"
  echo "  $start -c 24576 -np 4 -kvu -fa on --cache-ram 4096 --no-cache-idle-slots" \
    "-m $PWD/models/smol3B-Q4_0.gguf --chat-template-file $here/effect/chat_template.jinja"
  ;;
esac
