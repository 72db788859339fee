// TensorFlow's local rendezvous. Each loop leaves the last string that arrived in `arrived`.

#include <cstdint>
#include <cstring>

#include "tensorflow/core/framework/rendezvous.h"
#include "tensorflow/core/framework/tensor.h"

namespace {

using tensorflow::Rendezvous;
using tensorflow::Tensor;
using tensorflow::tstring;

// Built once, so that only the exchange is timed.
struct Channel {
  explicit Channel(const char* key_text) { Rendezvous::ParseKey(key_text, &key).IgnoreError(); }
  Rendezvous* rendezvous = tensorflow::NewLocalRendezvous();
  Rendezvous::ParsedKey key;
  Rendezvous::Args args;
  Tensor value{tstring("val")};
};

void Report(const Tensor& received, char* arrived, int64_t room) {
  if (received.dtype() == tensorflow::DT_STRING) {
    std::strncpy(arrived, received.scalar<tstring>()().c_str(), room);
  }
}

}  // namespace

extern "C" {

void send_then_receive(int64_t iterations, const char* key, char* arrived, int64_t room) {
  static Channel channel(key);
  Tensor received;
  bool is_dead = false;
  while (iterations--) {
    if (!channel.rendezvous->Send(channel.key, channel.args, channel.value, false).ok()) return;
    if (!channel.rendezvous->Recv(channel.key, channel.args, &received, &is_dead).ok()) return;
  }
  Report(received, arrived, room);
}

void receive_then_send(int64_t iterations, const char* key, char* arrived, int64_t room) {
  static Channel channel(key);
  const void* seen = nullptr;
  while (iterations--) {
    seen = nullptr;
    channel.rendezvous->RecvAsync(
        channel.key, channel.args,
        [&seen](const absl::Status&, const Rendezvous::Args&, const Rendezvous::Args&,
                const Tensor& value, bool) { seen = &value; });
    if (!channel.rendezvous->Send(channel.key, channel.args, channel.value, false).ok()) return;
    if (seen == nullptr) return;
  }
  Report(*static_cast<const Tensor*>(seen), arrived, room);
}
}
