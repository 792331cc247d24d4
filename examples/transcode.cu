// The sessions of `streamscope workload transcode --height 540 --decode-only`, with the same kernels but no Python.
//
//   nvcc -O2 -std=c++17 -arch=native -I ../streamscope/workloads/transcode transcode.cu -o transcode
//   ./transcode THREADS SECONDS CLIP [AQ, 0 or 1 [sync or nosync]]
//
// It needs the headers of nv-codec-headers (libffmpeg-nvenc-dev in Debian). CLIP is a raw H.264 stream of
// 960 x 540 pixels, with one slice to a frame and no B-frames. docs/workloads.md shows how to make it.
#include <cuda.h>
#include <dlfcn.h>
#include <ffnvcodec/dynlink_nvcuvid.h>

#include <fstream>
#include <utility>

#include "sessions.h"

constexpr int CLIP_WIDTH = 960, CLIP_HEIGHT = 540, WIDTH = 640, HEIGHT = 360, TILE = 8, REACH = 4;
#include "kernels.cu"

constexpr int kScaleBlocks = 512, kScaleThreads = 256, kTileThreads = 128;
constexpr int kDecodeSurfaces = 8, kOutputSurfaces = 2;

void* nvcuvid(const char* name) {
  static void* const library = dlopen("libnvcuvid.so.1", RTLD_NOW);
  void* const function = library ? dlsym(library, name) : nullptr;
  if (!function) fail("the driver's libnvcuvid.so.1 cannot be loaded");
  return function;
}

#define CUVID(name, ...)                                                                       \
  do {                                                                                         \
    static auto* const call = reinterpret_cast<t##name*>(nvcuvid(#name));                      \
    if (CUresult status = call(__VA_ARGS__)) fail(#name " gave " + std::to_string(status));    \
  } while (false)

// Each packet ends with a slice, and so holds one frame.
Words packets_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::ostringstream content;
  content << file.rdbuf();
  const std::string clip = content.str(), start_code("\0\0\1", 3);
  Words packets;
  size_t begin = 0;
  for (size_t unit = clip.find(start_code); unit != clip.npos;) {
    const int type = clip[unit + start_code.size()] & 31;
    unit = clip.find(start_code, unit + start_code.size());
    if (type == 1 || type == 5) packets.push_back(clip.substr(begin, unit - begin)), begin = unit;
  }
  if (packets.empty()) fail(path + ": is no raw H.264 stream that can be read");
  return packets;
}

// Decodes a clip over and over. It starts with a key frame, so it can repeat with no new decoder.
class Decoder {
 public:
  struct Frame {
    unsigned long long luma, chroma;
    unsigned pitch;
  };

  void open(const std::string& path) {
    packets_ = packets_of(path);
    CUVIDPARSERPARAMS parsing{};
    parsing.CodecType = cudaVideoCodec_H264;
    parsing.ulMaxNumDecodeSurfaces = kDecodeSurfaces;
    parsing.pUserData = this;
    parsing.pfnSequenceCallback = [](void* self, CUVIDEOFORMAT* format) {
      static_cast<Decoder*>(self)->create(*format);
      return kDecodeSurfaces;
    };
    parsing.pfnDecodePicture = [](void* self, CUVIDPICPARAMS* picture) {
      CUVID(cuvidDecodePicture, static_cast<Decoder*>(self)->decoder_, picture);
      static_cast<Decoder*>(self)->surface_ = picture->CurrPicIdx;
      return 1;
    };
    parsing.pfnDisplayPicture = [](void*, CUVIDPARSERDISPINFO*) { return 1; };
    CUVID(cuvidCreateVideoParser, &parser_, &parsing);
  }

  // Returns once the engine has decoded it. The pixels are for work on `stream`, until the next call.
  Frame next(cudaStream_t stream) {
    if (frame_.luma) CUVID(cuvidUnmapVideoFrame64, decoder_, frame_.luma);
    const std::string& bytes = packets_[sent_++ % packets_.size()];
    CUVIDSOURCEDATAPACKET packet{};
    packet.flags = CUVID_PKT_ENDOFPICTURE;
    packet.payload = reinterpret_cast<const unsigned char*>(bytes.data());
    packet.payload_size = bytes.size();
    surface_ = -1;
    CUVID(cuvidParseVideoData, parser_, &packet);
    if (surface_ < 0) fail("a packet of the clip held no frame");
    CUVIDPROCPARAMS mapping{};
    mapping.progressive_frame = 1;
    mapping.output_stream = stream;
    CUVID(cuvidMapVideoFrame64, decoder_, surface_, &frame_.luma, &frame_.pitch, &mapping);
    frame_.chroma = frame_.luma + size_t{frame_.pitch} * rows_;
    return frame_;
  }

 private:
  void create(const CUVIDEOFORMAT& format) {
    if (decoder_) return;
    if (format.display_area.right != CLIP_WIDTH || format.display_area.bottom != CLIP_HEIGHT) {
      fail("the clip must have 960 x 540 pixels");
    }
    CUVIDDECODECREATEINFO info{};
    info.CodecType = format.codec;
    info.ChromaFormat = format.chroma_format;
    info.OutputFormat = cudaVideoSurfaceFormat_NV12;
    info.ulWidth = info.ulTargetWidth = format.coded_width;
    info.ulHeight = info.ulTargetHeight = rows_ = format.coded_height;
    info.ulNumDecodeSurfaces = kDecodeSurfaces;
    info.ulNumOutputSurfaces = kOutputSurfaces;
    CUVID(cuvidCreateDecoder, &decoder_, &info);
  }

  Words packets_;
  CUvideoparser parser_ = nullptr;
  CUvideodecoder decoder_ = nullptr;
  Frame frame_{};
  size_t sent_ = 0, rows_ = 0;
  int surface_ = -1;
};

class Session {
 public:
  struct Options {
    explicit Options(const Words& words) : aq(number(words, 3, 0, 0, 1)) {
      const std::string variant = words.size() > 4 ? words[4] : "sync";
      if (words.size() < 3 || words.size() > 5 || (variant != "sync" && variant != "nosync")) {
        fail("usage: transcode THREADS SECONDS CLIP [AQ, 0 or 1 [sync or nosync]]");
      }
      clip = words[2], syncs = variant == "sync";
    }
    std::string clip;
    bool aq, syncs;
  };

  Session() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    zeroed(hashes_, kScaleBlocks * kScaleThreads);
    for (Byte** picture : {&picture_, &previous_}) zeroed(*picture, WIDTH * HEIGHT * 3 / 2);
    for (int** of_tiles : {&energies_, &intra_, &lasted_, &offsets_}) zeroed(*of_tiles, TILES);
    zeroed(inter_, TILES * SHIFTS * SHIFTS);
  }

  // One frame creates the decoder and loads the kernels.
  void prepare(const Options& options) {
    aq_ = options.aq, syncs_ = options.syncs;
    if (frames_) return;
    decoder_.open(options.clip);
    step();
    finish();
  }

  void step() {
    const Decoder::Frame frame = decoder_.next(stream_);
    std::swap(picture_, previous_);
    scale<<<kScaleBlocks, kScaleThreads, 0, stream_>>>(reinterpret_cast<Byte*>(frame.luma), frame.pitch,
                                                       reinterpret_cast<Byte*>(frame.chroma), frame.pitch, picture_, hashes_);
    end_stage();
    if (aq_) {
      measure_detail<<<blocks(TILES), kTileThreads, 0, stream_>>>(picture_, energies_, intra_);
      search_motion<<<blocks(TILES * SHIFTS * SHIFTS), kTileThreads, 0, stream_>>>(
          picture_, frames_ ? previous_ : picture_, inter_);
      choose_quantisers<<<blocks(TILES), kTileThreads, 0, stream_>>>(energies_, intra_, inter_, lasted_, offsets_, hashes_);
      end_stage();
    }
    ++frames_;
  }

  void finish() { check(cudaStreamSynchronize(stream_)); }

  static void report(long long frames, double) { std::printf("frame=%lld\n", frames); }

  // Of every scaled frame and quantiser offset so far.
  std::vector<unsigned> hashes() {
    std::vector<unsigned> found(kScaleBlocks * kScaleThreads);
    check(cudaMemcpyAsync(found.data(), hashes_, found.size() * sizeof(unsigned), cudaMemcpyDeviceToHost, stream_));
    finish();
    return found;
  }

 private:
  static int blocks(int items) { return (items + kTileThreads - 1) / kTileThreads; }

  template <class Item>
  void zeroed(Item*& items, size_t count) {
    check(cudaMalloc(&items, count * sizeof(Item)));
    check(cudaMemsetAsync(items, 0, count * sizeof(Item), stream_));
  }

  void end_stage() {
    check(cudaGetLastError());
    if (syncs_) check(cudaStreamSynchronize(stream_));
  }

  cudaStream_t stream_;
  Decoder decoder_;
  Byte *picture_, *previous_;
  unsigned* hashes_;
  int *energies_, *intra_, *inter_, *lasted_, *offsets_;
  bool aq_, syncs_;
  long long frames_ = 0;
};

// `transcode --hashes FRAMES CLIP AQ VARIANT` writes the bytes whose SHA-256 begins with the workload's checksum.
int write_hashes(const Words& words) {
  const Session::Options options(words);
  Session session;
  session.prepare(options);
  for (int left = number(words, 1, 0, 0, 1e9); left > 0; --left) session.step();
  const std::vector<unsigned> hashes = session.hashes();
  return std::fwrite(hashes.data(), sizeof(unsigned), hashes.size(), stdout) != hashes.size();
}

int main(int argc, char** argv) {
  const Words words(argv + 1, argv + argc);
  if (!words.empty() && words[0] == "--hashes") return write_hashes(words);
  std::puts("mode=decode only");
  return run_sessions<Session>(argc, argv);
}
