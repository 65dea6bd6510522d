// SPDX-License-Identifier: GPL-2.0
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Hands out seats. Arguments: port, the venue's port, milliseconds for a heartbeat. */
public class Seating {
    private final Map<String, Integer> taken = new HashMap<>();

    synchronized int findSeat(String section) {
        return taken.merge(section, 1, Integer::sum);
    }

    synchronized void syncWithVenue(int port) {
        try (Socket venue = new Socket(InetAddress.getLoopbackAddress(), port)) {
            venue.getOutputStream().write("GET /seats HTTP/1.1\r\n\r\n".getBytes());
            if (venue.getInputStream().read(new byte[256]) > 0)
                taken.clear();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static void sendHeartbeat(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    void converse(Socket socket) {
        try (socket) {
            BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            for (String line; (line = in.readLine()) != null; )
                socket.getOutputStream().write(Integer.toString(findSeat(line)).concat(" done\n").getBytes());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void main(String[] args) throws IOException {
        int venue = Integer.parseInt(args[1]);
        long heartbeat = Long.parseLong(args[2]);
        Seating seating = new Seating();
        ExecutorService pool = Executors.newFixedThreadPool(8);
        ScheduledExecutorService timer = Executors.newScheduledThreadPool(2);

        timer.scheduleAtFixedRate(() -> seating.syncWithVenue(venue), 0, 260, TimeUnit.MILLISECONDS);
        timer.scheduleWithFixedDelay(() -> sendHeartbeat(heartbeat), 0, 50, TimeUnit.MILLISECONDS);
        try (ServerSocket listener =
                new ServerSocket(Integer.parseInt(args[0]), 50, InetAddress.getLoopbackAddress())) {
            for (;;) {
                Socket socket = listener.accept();
                pool.execute(() -> seating.converse(socket));
            }
        }
    }
}
